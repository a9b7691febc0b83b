import asyncio
import logging

from node_agent.agent import Agent

logging.basicConfig(level=logging.INFO, format="%(message)s")
asyncio.run(Agent.from_environment().member.run())

import asyncio
import logging
import sys

from node_agent.agent import Agent
from workloads.errors import PlatformError

logging.basicConfig(level=logging.INFO, format="%(message)s")
try:
    agent = Agent.from_environment()
except PlatformError as error:
    sys.exit(f"error: {error}")
asyncio.run(agent.member.run())

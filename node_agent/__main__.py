"""Runs the agent in a child process, and starts it anew when it is killed: by a scenario's crash, say."""

import os
import signal
import sys
from contextlib import suppress


def serve() -> None:
    # Imported in the child, so that the parent stays small.
    import asyncio
    import logging

    from node_agent.agent import Agent
    from workloads.errors import PlatformError

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        agent = Agent.from_environment()
    except PlatformError as error:
        sys.exit(f"error: {error}")
    asyncio.run(agent.member.run())


def supervise() -> None:
    """Returns only in a child."""
    endings = {signal.SIGTERM, signal.SIGINT}
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *endings})
    while child := os.fork():
        ending = False
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            if (number := signal.sigwait({signal.SIGCHLD, *endings})) in endings:
                ending = True
                with suppress(ProcessLookupError):
                    os.kill(child, number)
        code = os.waitstatus_to_exitcode(ended[1])
        if ending or code != -signal.SIGKILL:
            sys.exit(code if code >= 0 else 128 - code)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


supervise()
serve()

"""Serves the live page. The broker and its credentials come from TESTBED_BROKER and TESTBED_CREDENTIALS."""

import argparse
import asyncio
import secrets
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from node_agent.mqtt import Broker, Connection
from testbed.live.board import TOPICS, Board
from testbed.live.server import LiveServer
from testbed.live.shelf import Shelf
from workloads.errors import PlatformError


def main() -> None:
    parser = argparse.ArgumentParser("python -m testbed.live", description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"), help="where the reports are")
    parser.add_argument("--bind", default="127.0.0.1", help="the page asks for no password, so keep it local")
    parser.add_argument("--port", type=int, default=8470)
    parser.add_argument("--published", type=int, help="in a container: the host's port, for the printed URL")
    options = parser.parse_args()
    try:
        broker = Broker.from_environment()
    except KeyError as error:
        parser.error(f"{error} is not set; `docker compose up` starts this page with all that it needs")
    except (OSError, ValueError, PlatformError) as error:
        parser.error(f"cannot read TESTBED_CREDENTIALS: {error}")
    board = Board()
    connection = Connection(broker, f"viewer-{secrets.token_hex(4)}", TOPICS, board.receive, board.clear)
    try:
        server = LiveServer(
            (options.bind, options.port), board, Shelf(options.results), lambda: connection.up
        )
    except (OSError, OverflowError) as error:
        sys.exit(f"error: cannot listen on {options.bind}:{options.port}: {error}; give another --port")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with suppress(KeyboardInterrupt):
        if options.published == 0:
            print("Live page: `docker compose port page 8470` prints its address", flush=True)
        else:
            print(f"Live page: http://127.0.0.1:{options.published or server.server_port}/", flush=True)
        asyncio.run(connection.run())


if __name__ == "__main__":
    main()

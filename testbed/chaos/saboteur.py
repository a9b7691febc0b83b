"""Run inside a node's container by `python -c`: kills its agent in the middle of a pull or an eviction."""

import os
import sys
import time

import psutil

WATCHED = {"pull": "/store/l", "eviction": "/store/trash"}
PATIENCE_SECONDS = 3


def agents() -> list[psutil.Process]:
    """The agent is the child of a supervisor with the same command line."""
    alike = {
        p.pid: p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"][1:] == ["-m", "node_agent"]
    }
    return [process for process in alike.values() if process.ppid() in alike]


def main(moment: str, delay: float) -> None:
    """Prints whether the moment came."""
    victims, deadline = agents(), time.monotonic() + PATIENCE_SECONDS
    if folder := WATCHED.get(moment):
        # A pull unpacks into a new directory at once. An eviction moves one to the trash, then deletes it.
        before, changed = set(os.listdir(folder)), os.stat(folder).st_mtime_ns
        while time.monotonic() < deadline:
            if (
                set(os.listdir(folder)) - before
                if moment == "pull"
                else os.stat(folder).st_mtime_ns != changed
            ):
                break
            time.sleep(0.0002)
    time.sleep(delay)
    for victim in victims:
        victim.kill()
    print("hit" if victims and time.monotonic() < deadline else "missed")


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))

"""The event log on disk: gzipped JSON lines of [time, kind, node, task, attempt, detail]."""

import gzip
import os
import zlib
from itertools import islice
from pathlib import Path
from sys import intern
from typing import Any

import msgspec
from isal import igzip

from node_agent import events
from workloads.errors import InputError

NAME = "events.jsonl.gz"
_CHUNK = 50_000


def append(path: Path, log: events.Log, start: int = 0) -> None:
    """Appends the log from this index on. Each call adds whole gzip members, so a crash loses one at most."""
    encoder, remaining = msgspec.json.Encoder(), events.read(log, start)
    with path.open("ab") as file:
        while chunk := list(islice(remaining, _CHUNK)):
            file.write(igzip.compress(encoder.encode_lines(chunk), 1, mtime=0))


def load(path: Path) -> events.Log:
    """Reads as much as was written whole."""
    decoder = msgspec.json.Decoder(tuple[float, str, str | None, str | None, int, Any])
    log: events.Log = []
    try:
        # Not isal's reader, which loses whole events before a cut.
        with gzip.open(path, "rb") as file:
            for line in file:
                time, kind, node, task, attempt, detail = decoder.decode(line)
                if type(detail) is list:
                    detail = tuple(map(intern, detail))
                log += (time, intern(kind), node and intern(node), task and intern(task), attempt, detail)
    except EOFError:
        pass  # the writer was killed in the middle of a member
    except (OSError, zlib.error, msgspec.DecodeError) as error:
        if isinstance(error, gzip.BadGzipFile) and path.read_bytes().endswith(b"\x1f"):
            return log  # or after a member's first byte
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(f"{path}: cannot read event {len(log) // events.FIELDS + 1}: {cause}") from None
    return log

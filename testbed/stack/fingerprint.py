"""A hash of everything that goes into the node image.

The image's build runs this file as a script, so a running stack can be compared with the installed source
whoever built it. It therefore uses the standard library alone.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path

NODE_SOURCES = ("uv.lock", "compose", "workloads", "registry", "node_agent")


def fingerprint(sources: Mapping[str, Path]) -> str:
    """Hash the names and contents of `NODE_SOURCES`, given where each of them lies."""
    digest = hashlib.sha256()
    for name in NODE_SOURCES:
        top = sources[name]
        for path in sorted([top, *top.rglob("*")]):
            inside = path.relative_to(top)
            if path.is_file() and "__pycache__" not in inside.parts:
                digest.update(f"{name}/{inside.as_posix()}\0".encode())
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


if __name__ == "__main__":
    print(fingerprint({name: Path(name) for name in NODE_SOURCES}))

"""Runs checks of the runtime where it lives: on a node, which has no pytest.

    python -m tests.node_agent.runtime.in_node DIRECTORY [NAME...]

A check is an `async def check_NAME(node)` in one of `MODULES`. This prints each name's failure, or null,
as JSON. test_in_node.py runs them on this machine's kernel, and tests/vm on Debian's.
"""

import asyncio
import io
import itertools
import json
import sys
import tarfile
import traceback
from pathlib import Path

from node_agent.runtime import Command, ContainerSpec, Runtime
from node_agent.unpack import Limits, unpack
from tests.node_agent.runtime import checks_confinement, checks_images, checks_life, checks_quotas

MODULES = (checks_quotas, checks_life, checks_images, checks_confinement)
CHECKS = {
    name.removeprefix("check_"): check
    for module in MODULES
    for name, check in vars(module).items()
    if name.startswith("check_")
}


class Node:
    def __init__(self, directory):
        self.directory = directory
        self.runtime = Runtime(directory / "runtime")
        self.runtime.prepare()
        self._numbers = itertools.count()

    def layer(self, entries, under=""):
        """Unpack a layer. An entry is a file's content, or a dict of TarInfo's fields (and `content`)."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, entry in entries.items():
                fields = dict(entry) if isinstance(entry, dict) else {"content": entry.encode()}
                content = fields.pop("content", b"")
                member = tarfile.TarInfo(name)
                for key, value in {"size": len(content), **fields}.items():
                    setattr(member, key, value)
                archive.addfile(member, io.BytesIO(content))
        path = self.directory / "layers" / under / str(next(self._numbers))
        path.parent.mkdir(parents=True, exist_ok=True)
        unpack(iter([buffer.getvalue()]), path, Limits())
        return path

    async def run(self, program, layers=(), cpu=0, memory=0, **options):
        """A program's exit, and how long it ran (None if it never began)."""
        starts = []
        result = await self.runtime.run(ContainerSpec(layers, cpu, memory, program, **options), starts.append)
        return result, result.ended - starts[0] if starts else None

    async def command(self, argv, layers=(), **options):
        return (await self.run(Command(argv), layers, **options))[0]

    async def shell(self, script, layers=(), **options):
        """The output of a script that must succeed."""
        result = await self.command(["sh", "-ec", script], layers, **options)
        assert result.status == "done"
        return result.output

    async def start(self, program, cpu=0, memory=0, runtime=None):
        """The asyncio task that runs a program, once that has begun."""
        began = asyncio.Event()
        spec = ContainerSpec([], cpu, memory, program)
        task = asyncio.create_task((runtime or self.runtime).run(spec, lambda _: began.set()))
        await began.wait()
        return task


async def failure(check, node):
    unhandled = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: unhandled.append(context))
    try:
        async with asyncio.timeout(120):
            try:
                await check(node)
            finally:
                await node.runtime.reset()
                node.runtime.limit(0, 0)
        assert not unhandled
    except Exception as error:
        return "".join(traceback.TracebackException.from_exception(error, capture_locals=True).format())
    return None


async def main(directory, *names):
    node = Node(Path(directory))
    print(json.dumps({name: await failure(CHECKS[name], node) for name in names or CHECKS}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

"""Starting, ending and cleaning up."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from node_agent.runtime import LEAST_CPU, Burn, Command, ContainerSpec, Hold, Runtime
from node_agent.runtime.hierarchy import claim_hierarchy

DOOMED_AGENT = """
import asyncio, pathlib, sys
from node_agent.runtime import *
runtime = Runtime(pathlib.Path(sys.argv[1]))
runtime.prepare()
spec = ContainerSpec([], 0.5, 2**24, Command(["sleep", "98765"]))
asyncio.run(runtime.run(spec, lambda _: print(flush=True)))
"""


def cgroups():
    bases = claim_hierarchy().directories.values()
    return {path for base in bases for path, _, _ in os.walk(base)}


def traces(node):
    return {
        "cgroups": cgroups(),
        "mounts": Path("/proc/self/mountinfo").read_text(),
        "children": psutil.Process().children(recursive=True),
        "descriptors": psutil.Process().num_fds(),
        "files": sorted((node.directory / "runtime").rglob("*")),
    }


def sleepers():
    return [
        found for found in psutil.process_iter(["cmdline"]) if found.info["cmdline"] == ["sleep", "98765"]
    ]


async def check_exit_code_and_output(node):
    result = await node.command(["sh", "-c", "echo out; echo err >&2; exit 7"])
    assert (result.status, result.code, result.output) == ("failed", 7, "out\nerr\n")
    assert "7" in result.reason


async def check_only_the_tail_of_output_is_kept(node):
    output = await node.shell("seq 30000")
    assert len(output) == 8192
    assert output.endswith("29999\n30000\n")


async def check_what_cannot_start_fails_with_a_reason(node):
    cases = [
        ("no-such-program", Command(["no-such-program"]), {}),
        ("empty", Command([]), {}),
        ("NUL", Command(["echo", "a\0b"]), {}),
        ("nobody", Command(["true"]), {"user": "nobody"}),
        ("NAME=value", Command(["true"]), {"env": ["LONELY"]}),
        ("/no/such/layer", Hold(0), {"layers": [Path("/no/such/layer")]}),
    ]
    for word, program, options in cases:
        result, seconds = await node.run(program, **options)
        assert (result.status, result.code, seconds) == ("failed", 125, None)
        assert word in result.reason


async def check_cancelling_at_any_moment_leaves_nothing(node):
    before = traces(node)
    for delay in (0, 0.001, 0.004, 0.008, 0.016, 0.2):
        for program in (Burn(600), Command(["sh", "-c", "touch /x; sleep 600 & sleep 600"])):
            task = asyncio.create_task(node.run(program, cpu=LEAST_CPU))
            await asyncio.sleep(delay)
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
            assert not psutil.Process().children()
    await node.runtime.reset()
    assert traces(node) == before


async def check_reset_ends_everything(node):
    before = traces(node)
    tasks = [await node.start(program, cpu=0.1) for program in (Hold(600), Burn(600), Command(["yes"]))]
    service = await node.runtime.serve(ContainerSpec([], 1, 0, Hold(0)))
    tasks.append(asyncio.create_task(service.request(600, lambda _: None)))
    assert node.runtime.usage()[1] > 0
    await node.runtime.reset()
    assert [(result.status, result.code) for result in await asyncio.gather(*tasks)] == [("failed", 137)] * 4
    assert traces(node) == before
    assert await node.shell("echo again") == "again\n"


async def check_many_at_once(node):
    results = await asyncio.gather(*(node.command(["echo", str(number)]) for number in range(40)))
    assert [result.output for result in results] == [f"{number}\n" for number in range(40)]


async def check_a_deep_tree_is_deleted(node):
    before = traces(node)
    await node.shell(f"mkdir -p {'d/' * 1200}")
    await node.runtime.reset()
    assert traces(node) == before


async def check_only_own_leftovers_go_after_sigkill(node):
    neighbour = await node.start(Hold(600))
    before = cgroups()
    directory = node.directory / "doomed"
    agent = await asyncio.create_subprocess_exec(
        sys.executable, "-c", DOOMED_AGENT, directory, stdout=asyncio.subprocess.PIPE
    )
    await agent.stdout.readline()
    agent.kill()
    await agent.wait()
    while not sleepers():
        await asyncio.sleep(0.02)
    assert cgroups() > before

    Runtime(directory).prepare()
    assert not sleepers()
    assert cgroups() == before
    assert not list(directory.glob("writable/*"))
    assert not neighbour.done()


async def check_service_serves_requests_at_once(node):
    service = await node.runtime.serve(ContainerSpec([], 1, 64 * 2**20, Hold(0)))
    began = asyncio.Event()
    endless = asyncio.create_task(service.request(600, lambda _: began.set()))
    await began.wait()

    async def served(seconds):
        starts = []
        result = await service.request(seconds, starts.append)
        return result.status, result.ended - starts[0] > seconds - 0.002

    assert set(await asyncio.gather(*(served(number / 100) for number in range(50)))) == {("done", True)}
    assert not endless.done()
    await service.stop()
    assert (await endless).status == "failed"
    assert (await service.request(0, lambda _: None)).reason == "it was stopped"


async def check_service_that_cannot_start_fails_its_requests(node):
    service = await node.runtime.serve(ContainerSpec([Path("/no/such/layer")], 1, 0, Hold(0)))
    result = await service.request(0, lambda _: None)
    assert result.status == "failed"
    assert "/no/such/layer" in result.reason
    await service.stop()

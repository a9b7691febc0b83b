"""Quotas. A busy host only makes a task slower, so these bound times from below, and CPU time both ways."""

import asyncio
import time
from dataclasses import replace
from unittest.mock import patch

from node_agent.runtime import LEAST_CPU, LEAST_MEMORY, Burn, Command, ContainerSpec, Hold, Runtime
from node_agent.runtime.hierarchy import claim_hierarchy

MIB = 2**20


async def check_host_enforces_everything(node):
    assert node.runtime.problems() == []


async def check_burn_consumes_its_work_under_the_quota(node):
    # Unthrottled this takes 0.2 s.
    result, seconds = await node.run(Burn(0.2), cpu=0.1)
    assert result.status == "done"
    assert 0.2 <= result.cpu_seconds < 0.25
    assert seconds > 1.8


async def check_workers_share_a_burn(node):
    result, _ = await node.run(Burn(0.4), cpu=1.5)
    assert result.status == "done"
    assert 0.4 <= result.cpu_seconds < 0.6


async def check_tasks_share_the_nodes_quota(node):
    node.runtime.limit(0.2, 0)
    before, began = node.runtime.usage()[0], time.monotonic()
    results = await asyncio.gather(*(node.run(Burn(0.2), cpu=1) for _ in range(2)))
    assert [result.status for result, _ in results] == ["done", "done"]
    assert time.monotonic() - began > 1.6
    await node.runtime.reset()
    assert 0.4 <= node.runtime.usage()[0] - before < 0.8


async def check_hold_at_the_floors(node):
    result, seconds = await node.run(Hold(0.3), cpu=LEAST_CPU, memory=LEAST_MEMORY)
    assert result.status == "done"
    assert seconds > 0.298


async def check_burn_and_command_in_the_least_memory(node):
    for program in (Burn(0.01), Command(["sh", "-c", "echo hello | cat"])):
        result, _ = await node.run(program, cpu=2, memory=LEAST_MEMORY)
        assert result.status == "done"


async def check_memory_within_the_limit(node):
    result = await node.command(["dd", "if=/dev/zero", "of=/dev/null", "bs=8M", "count=1"], memory=16 * MIB)
    assert result.status == "done"
    assert 8 * MIB <= result.memory_peak <= 16 * MIB


async def check_oom_spares_other_tasks(node):
    other = await node.start(Hold(600), memory=8 * MIB)
    result = await node.command(["tail", "/dev/zero"], memory=8 * MIB)
    assert (result.status, result.code) == ("oom", 137)
    assert not other.done()


async def check_oom_of_a_child_ends_the_task(node):
    for afterwards in ("exit 0", "sleep 600"):
        result = await node.command(["sh", "-c", f"tail /dev/zero; {afterwards}"], memory=8 * MIB)
        assert (result.status, result.code) == ("oom", 137)


async def check_oom_at_the_nodes_limit(node):
    node.runtime.limit(0, 8 * MIB)
    assert (await node.command(["tail", "/dev/zero"])).status == "oom"


async def check_sigkill_is_not_oom(node):
    result = await node.command(["sh", "-c", "sh -c 'kill -9 $$'; exit $?"], memory=8 * MIB)
    assert (result.status, result.code) == ("failed", 137)


async def check_memory_controller_off(node):
    real = claim_hierarchy()
    without = replace(
        real, directories={key: path for key, path in real.directories.items() if key != "memory"}
    )
    runtime = Runtime(node.directory / "without-memory")
    with patch("node_agent.runtime.runtime.claim_hierarchy", return_value=without):
        runtime.prepare()
    (problem,) = runtime.problems()
    assert "cgroup_enable=memory" in problem
    limited, unlimited = [
        await runtime.run(ContainerSpec([], 1, memory, Hold(0)), lambda _: None) for memory in (8 * MIB, 0)
    ]
    await runtime.reset()
    assert limited.status == "failed"
    assert "cgroup_enable=memory" in limited.reason
    assert unlimited.status == "done"


async def check_service_is_held_to_its_new_size(node):
    service = await node.runtime.serve(ContainerSpec([], 1, 64 * MIB, Hold(0)))
    assert (await service.request(0, lambda _: None)).status == "done"
    service.resize(0.5, LEAST_MEMORY)
    results = await asyncio.gather(*(service.request(600, lambda _: None) for _ in range(200)))
    assert {result.status for result in results} == {"oom"}

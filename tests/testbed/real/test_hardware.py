"""Sizes from the hardware, on the stack of one machine. A lab's are in tests/testbed/lab."""

import pytest

import testbed
from workloads.errors import InputError

TASK = "task,image,arrival,duration,cpu,memory_mb\nt,S,0,1,1,64"


def test_replicas_take_the_machines_size_and_stay_unbound(stack, engine, write_scenario):
    nodes = "{name: n, count: 2, cpu: host, memory: host, cache: 8 MB, bandwidth: measured}"
    scenario = testbed.load_scenario(write_scenario(TASK, nodes, "scale: {memory: 0.5}"))
    machine = engine.client.info()
    for node in scenario.nodes:
        assert (node.host, node.shaped, node.memory) == (None, False, 2 * machine["MemTotal"])
        assert node.cpu >= machine["NCPU"]
        assert node.bandwidth > 0


def test_hosts_need_a_lab_to_run_but_not_to_simulate(write_scenario):
    path = write_scenario(
        TASK, "{name: n, hosts: [pi], cpu: 1, memory: 1 GB, cache: 8 MB, bandwidth: 1 MB/s}"
    )
    assert testbed.simulate(path, "round-robin").summary["done"] == 1
    with pytest.raises(InputError, match="--lab INVENTORY"):
        testbed.run(path, "round-robin")

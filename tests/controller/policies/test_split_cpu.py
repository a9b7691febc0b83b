import pytest

import testbed


@pytest.mark.parametrize("policy", ["adcs", "ilr-sa", "rcco", "mcll", "layerwise", "kubernetes", "sjf-qmw"])
def test_tasks_that_are_put_off_come_again(policy):
    crowded = {"workload.slots": 12, "nodes.count": 3, "nodes.memory": "12 GB"}
    result = testbed.simulate(testbed.load_scenario("gru-sac", settings=crowded), policy)
    assert result.summary["done"] == result.summary["tasks"]
    assert testbed.violations(result) == []

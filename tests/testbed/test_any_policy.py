"""Every built-in policy and eviction rule, found by name, keeps the invariants on random scenarios."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller import strategy
from node_agent import rules
from testbed import Image, InputError, Node, Scenario, Task, simulate
from testbed.invariants import violations
from workloads import plugins
from workloads.model import Service

MB = 10**6
BEHAVIOURS = [(order, pull) for order in ("strict", "overtake") for pull in ("admitted", "ahead")]
RULES = plugins.names(rules.PACKAGE)


def rarely(values, usual=None):
    return st.sampled_from([usual] * 2 * len(values) + list(values))


@st.composite
def scenarios(draw):
    """Layers are shared in any pattern, not only as prefixes, and caches hold an image or two."""
    sizes = draw(st.lists(st.sampled_from([0, 1, 10 * MB, 25 * MB, 60 * MB]), min_size=3, max_size=8))
    layers = st.sampled_from([(f"l{number}", size) for number, size in enumerate(sizes)])
    stacks = draw(st.lists(st.lists(layers, min_size=1, max_size=4), min_size=2, max_size=6))
    images = [Image.of(f"i{number}", stack) for number, stack in enumerate(stacks)]
    service = Service("s", images[0], 0.25, 50 * MB, target=5, load_factors=((0, 0.5), (1, 1), (3, 2)))
    nodes = []
    for number in range(draw(st.integers(1, 4))):
        services, warm = draw(rarely([(service,)], ())), draw(rarely([(images[-1],)], ()))
        # Counted apart, since a rule may store whole images and share nothing.
        least = sum(image.size for image in (*warm, *(each.image for each in services)))
        node = Node(
            f"n{number}",
            cpu=draw(st.sampled_from([1, 2, 4])),
            memory=draw(st.sampled_from([500 * MB, 1000 * MB])),
            cache=max(least, draw(st.sampled_from([70 * MB, 100 * MB, 250 * MB]))),
            bandwidth=draw(st.sampled_from([5e6, 20e6])),
            resources=draw(rarely([{"gpu": 1}, {"gpu": 2}], {})),
            warm=warm,
            services=services,
            latency=draw(rarely([0.05], 0.0)),
        )
        nodes.append(node)
    # A generator from a drawn seed gives many tasks for few of Hypothesis's choices.
    rng = draw(st.randoms(use_true_random=True))
    online, linked = draw(st.booleans()), draw(st.booleans())
    tasks = []
    for number in range(draw(st.sampled_from([1, 5, 15, 30]))):
        cpu, duration = rng.choice([0.1, 0.5, 1, 1, 2]), rng.choice([0, 0.3, 1, 4, 20])
        request = rng.random() < 0.3 and any(node.services for node in nodes)
        parents = rng.sample(tasks, min(number, rng.choice([0, 1, 2]))) if linked else []
        task = Task(
            f"t{number}",
            service.image if request else rng.choice(images),
            rng.choice([0, 0, 1, 2.5, 7, 30]) if online else 0,
            duration,
            service.cpu if request else cpu,
            service.memory if request else rng.choice([0, 100 * MB, 400 * MB, 900 * MB]),
            node=rng.choice(nodes).name if rng.random() < 0.15 else None,
            job="j" if linked else None,
            after=tuple(parent.name for parent in parents),
            deadline=rng.choice([None, 10]),
            input=rng.choice([0, 0, 3 * MB]),
            work=cpu * duration if duration and not request and rng.random() < 0.3 else None,
            resources=(("gpu", 1),) if rng.random() < 0.15 else (),
            service=service if request else None,
        )
        tasks.append(task)
    return Scenario(
        "random",
        draw(st.integers(1, 3)),
        nodes,
        {image.name: image for image in images},
        tasks,
        uplink=draw(rarely([8e6])),
        slot=draw(rarely([0.5, 3.0])),
        cpu_sharing=draw(rarely(["split", "split-remainder"], "quota")),
    )


def assert_sound(result):
    assert violations(result) == []
    status = dict(zip((task.name for task in result.scenario.tasks), result.outcomes.status, strict=True))
    for task in result.scenario.tasks:
        if all(status[parent] == "done" for parent in task.after):
            assert status[task.name] in ("done", "rejected"), (task.name, result.summary["stopped"])


@pytest.mark.parametrize("policy", plugins.names(strategy.PACKAGE))
@settings(max_examples=40)
@given(scenario=scenarios(), eviction=st.sampled_from([None, *RULES]))
def test_a_policy_keeps_the_invariants_under_every_behaviour(policy, scenario, eviction):
    for order, pull in BEHAVIOURS:
        try:
            result = simulate(scenario, policy, eviction=eviction, order=order, pull=pull)
        except InputError as error:
            if hasattr(strategy.choose_strategy(policy).policy, "weights") and "weights" in str(error):
                return  # a learned policy serves only scenarios that its weights fit
            raise
        assert_sound(result)


@pytest.mark.parametrize("eviction", RULES)
@given(scenario=scenarios())
def test_an_eviction_rule_keeps_the_invariants_under_every_behaviour(eviction, scenario):
    for order, pull in BEHAVIOURS:
        assert_sound(simulate(scenario, "random", eviction=eviction, order=order, pull=pull))

import sys

import pytest

from controller.strategy import choose_strategy
from node_agent.machine import Behaviour
from testbed import Eviction, Image, InputError, Node, Scenario, Task, simulate

FILES = {
    "one.py": """
from dataclasses import dataclass
from testbed import Eviction, Policy

@dataclass
class Mine(Policy):
    alpha: float = 0.5
    eager: bool = False
    order = "overtake"

    def place(self, task, cluster):
        return cluster.capable(task)[0]

class Largest(Eviction):
    def score(self, layer, now):
        return -layer.size
""",
    "empty.py": "from testbed import Policy\nclass Idle(Policy): pass",
    "broken.py": "\n\nimport nothing_of_this_name",
    "unparsed.py": "\ndef (",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)


def test_settings_follow_the_name_and_flags_override_the_policys_behaviour():
    strategy = choose_strategy("one.py, alpha=0.3, eager=true, eviction=none")
    assert (strategy.policy.alpha, strategy.policy.eager) == (0.3, True)
    assert strategy.behaviour == Behaviour("none", "overtake", "admitted")
    assert choose_strategy("one.py:Mine", "Random", "strict", "ahead").behaviour == Behaviour(
        "random", "strict", "ahead"
    )


def test_each_run_has_a_fresh_policy_seeded_by_the_run():
    strategy = choose_strategy("one.py")
    strategy.fresh_policy(1).alpha = 9
    one, again, two = (strategy.fresh_policy(seed) for seed in (1, 1, 2))
    assert one.alpha == 0.5 and one.rng.random() == again.rng.random() != two.rng.random()


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        (["round-robbin"], 'closest: "round-robin"'),
        (["random", "lur"], 'no eviction rule "lur"'),
        (["random", None, "any"], "strict or overtake"),
        (["one.py:Other"], "it has Mine"),
        (["one.py,alfa=1"], 'closest: "alpha"'),
        (["one.py,alpha=high"], "a value like 0.5"),
        (["one.py,alpha"], "key=value"),
        (["absent.py:Mine"], "No such file"),
        (["empty.py"], "neither a place nor a decide"),
        (["broken.py"], "broken.py line 3: ModuleNotFoundError"),
        (["unparsed.py"], "SyntaxError.*line 2"),
        ([42], "not a name"),
    ],
)
def test_refusals(choice, words):
    with pytest.raises(InputError, match=words):
        choose_strategy(*choice)


def evictions(rule):
    images = {name: Image.of(name, [(name, size)]) for name, size in {"s": 30, "l": 60, "new": 30}.items()}
    tasks = [Task(name, image, 0, 1, 1, 1) for name, image in images.items()]
    events = simulate(
        Scenario("s", 1, [Node("n", 1, 1, 100, 10)], images, tasks), "random", eviction=rule
    ).events
    return list(events[events["kind"] == "evict"]["detail"])


def test_a_users_rule_chooses_the_victims():
    assert (evictions("lru"), evictions("one.py:Largest")) == ([("s",)], [("l",)])


@pytest.mark.parametrize(("victims", "words"), [([], "freed 0 bytes on n, where 20"), (["s"], "not one of")])
def test_a_users_rule_is_checked(victims, words):
    with pytest.raises(InputError, match=words):
        evictions(type("Rule", (Eviction,), {"victims": lambda *_: victims}))

import contextlib
import textwrap
from collections.abc import Mapping

import pytest
from typer.testing import CliRunner

from testbed import Cluster, NodeView, Policy, simulate
from testbed.check import awkward, check_policy
from testbed.cli import build_app

HEAD = "import os, random, numpy\nfrom time import perf_counter\nfrom testbed import Eviction, Policy\n"
PLACE = "class P(Policy):\n    seen = []\n    def place(self, task, cluster):\n"
DECIDE = "class P(Policy):\n    def decide(self, ready, ended, cluster):\n"
SCORE = "class P(Eviction):\n    def score(self, layer, now):\n"
NODES = "nodes = cluster.capable(task)\n"


def written(folder, start, body):
    (folder / "mine.py").write_text(HEAD + start + textwrap.indent(body, " " * 8))
    return f"{folder / 'mine.py'}:P"


@pytest.mark.parametrize(
    ("start", "body", "check", "words"),
    [
        (PLACE, "return cluster.nodes[0]", "choices", "choose from cluster.capable"),
        (PLACE, NODES + "return nodes[task.image.size // task.image.size - 1]", "choices", "mine.py line 8"),
        (PLACE, "os._exit(3)", "choices", "status 3"),
        (PLACE, NODES + "return random.choice(nodes)", "determinism", "global `random`"),
        (PLACE, NODES + "return nodes[numpy.random.randint(len(nodes))]", "determinism", "global `random`"),
        (PLACE, NODES + "return random.Random().choice(nodes)", "determinism", "two equal runs"),
        (
            PLACE,
            NODES + "self.seen.append(1)\nreturn nodes[len(self.seen) // 7 % len(nodes)]",
            "determinism",
            "equal",
        ),
        (PLACE, NODES + "return nodes[int(perf_counter()) % len(nodes)]", "determinism", "wall clock"),
        (PLACE, NODES + "return nodes[hash(task.name) % len(nodes)]", "determinism", "between processes"),
        (PLACE, NODES + "nodes[0]._ledger.memory += 1\nreturn nodes[0]", "view", "cluster view"),
        (PLACE, NODES + "object.__setattr__(task, 'job', 'x')\nreturn nodes[0]", "view", "changed a task"),
        (DECIDE, "return [(t, cluster.capable(t)[0]) for t in ready[:3]]", "placement", "never placed"),
        (DECIDE, "self.wake_at = cluster.now + 1", "placement", "keeps waking"),
    ],
)
def test_a_fault_is_found_and_named(tmp_path, start, body, check, words):
    findings = check_policy(written(tmp_path, start, body))
    assert {finding.check for finding in findings} == {check}
    assert any(words in finding.message for finding in findings), findings


def test_an_endless_loop_is_found(tmp_path):
    (finding,) = check_policy(written(tmp_path, PLACE, "while True: pass"), "demo", seconds=1)
    assert (finding.check, finding.scenario) == ("placement", "demo")


def test_a_class_passes_though_it_prints_the_time_and_draws_from_its_own_generator():
    class Sound(Policy):
        def place(self, task, cluster):
            print(__import__("time").time())
            return self.rng.choice(cluster.capable(task))

    assert check_policy(Sound) == []


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [("return layer.uses", 0, "passed"), ("return random.random()", 1, "global `random`")],
)
def test_the_command_takes_an_eviction_rule_too(tmp_path, body, status, words):
    ran = CliRunner().invoke(build_app(), ["check", written(tmp_path, SCORE, body)])
    assert (ran.exit_code, words in ran.stdout) == (status, True)


def meddle(value):
    """Tries each way in which a careless policy might change what it was handed."""
    attempts = [lambda: value.clear(), lambda: value.__setitem__("x", 1), lambda: value.sort(key=id)]
    for attempt in attempts:
        with contextlib.suppress(AttributeError, TypeError):
            attempt()


class Blind(Policy):
    def place(self, task, cluster):
        return self.rng.choice(cluster.capable(task))


class Nosy(Blind):
    def place(self, task, cluster):
        for kind, things in ((Cluster, [cluster]), (NodeView, cluster.nodes)):
            names = [name for name, member in vars(kind).items() if isinstance(member, property)]
            for thing, name in ((thing, name) for thing in things for name in names):
                value = getattr(thing, name)
                with pytest.raises(AttributeError):
                    setattr(thing, name, value)
                if isinstance(value, Mapping):
                    with pytest.raises(KeyError):
                        value["absent"]
                meddle(value)
        for node in cluster.nodes:
            node.missing_bytes(task.image), node.missing_bytes(task.image, planned=True)
            node.fits(task), node.demand(task)
        cluster.holders(task.image)
        meddle(cluster.capable(task))
        return super().place(task, cluster)


@pytest.mark.parametrize("scenario", list(awkward.scenarios()), ids=lambda scenario: scenario.name)
@pytest.mark.parametrize("eviction", ["lru", "random"])
def test_looking_at_the_view_changes_nothing(scenario, eviction):
    assert simulate(scenario, Nosy, eviction=eviction).log == simulate(scenario, Blind, eviction=eviction).log

"""What must hold in any event log, simulated or measured.

The checkers share no logic with the nodes or the dispatcher, so that a fault there cannot hide itself. Each
reads the log once. Within a node they trust the order of events, not the times; times from two clocks are
compared with the run's clock uncertainty as leeway.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from node_agent import events as ev
from workloads.model import Node, Service, Task

if TYPE_CHECKING:
    from testbed.result import Result

MOST_EACH = 10
"""One fault tends to repeat, so a checker stops at this many findings."""
ROUNDING = 1e-6

Attempt = tuple[str, int]
"""A task's name, and which attempt at it."""


def violations(result: "Result") -> list[str]:
    """A sentence for each broken invariant; none for a sound run."""
    found: list[str] = []
    for checker in CHECKERS:
        found += islice(checker(result), MOST_EACH)
        if found and checker is known_names:
            break  # the others look names up
    return found


def _at(time: float, node: str | None, text: str) -> str:
    return f"at {time:.3f} s" + (f' on "{node}"' if node else "") + f": {text}"


def _tasks(result: "Result") -> dict[str, Task]:
    return {task.name: task for task in result.scenario.tasks}


def _sizes(result: "Result") -> dict[str, int]:
    return {name: size for image in result.scenario.images.values() for name, size in image.layers.items()}


def known_names(result: "Result") -> Iterator[str]:
    """Events speak only of the scenario's nodes, tasks and layers."""
    nodes, tasks, sizes = {node.name for node in result.scenario.nodes}, _tasks(result), _sizes(result)
    for time, kind, node, task, _, detail in ev.read(result.log):
        if node is not None and node not in nodes:
            yield _at(time, node, "the scenario has no such node")
        if task is not None and task not in tasks:
            yield _at(time, node, f'the scenario has no task "{task}"')
        if kind in (ev.WARM, ev.PULL, ev.EVICT):
            for layer in detail:
                if layer not in sizes:
                    yield _at(time, node, f'the scenario has no layer "{layer}"')


def cache_within_capacity(result: "Result") -> Iterator[str]:
    """A cache never holds more than its capacity. A layer takes its room from the start of its pull."""
    sizes, capacity = _sizes(result), {node.name: node.cache for node in result.scenario.nodes}
    stored: defaultdict[str, set[str]] = defaultdict(set)
    used: Counter[str] = Counter()
    pulling: dict[tuple[str, str], tuple[str, ...]] = {}
    for time, kind, node, task, _, detail in ev.read(result.log):
        if kind in (ev.WARM, ev.PULL):
            for layer in dict.fromkeys(detail):
                if layer in stored[node]:
                    yield _at(time, node, f'layer "{layer}" is pulled though the node has it')
                else:
                    stored[node].add(layer)
                    used[node] += sizes[layer]
            pulling[node, task] = detail
            if used[node] > capacity[node]:
                yield _at(time, node, f"the cache holds {used[node]:,} bytes of {capacity[node]:,}")
        elif kind in (ev.PULLED, ev.EVICT):
            layers = detail if kind == ev.EVICT else pulling.pop((node, task), ())
            if kind == ev.PULLED and detail is not None:
                continue
            for layer in dict.fromkeys(layers):
                if layer in stored[node]:
                    stored[node].remove(layer)
                    used[node] -= sizes[layer]
                else:
                    yield _at(time, node, f'layer "{layer}" is evicted though the node does not have it')
        elif kind == ev.DOWN:
            stored[node], used[node] = set(), 0


class _Quotas:
    """What a node's admitted tasks hold."""

    def __init__(self, node: Node) -> None:
        self.limits = {"cores": node.cpu, "bytes of memory": node.memory}
        self.counted = node.resources
        self.used: defaultdict[str, float] = defaultdict(float)
        self.used_counted: defaultdict[str, float] = defaultdict(float)
        self.held: dict[Attempt, tuple[float, float]] = {}
        self.requests: Counter[str] = Counter()
        for service in node.services:
            self._add(_loaded(service, 0), 1)

    def _add(self, demand: tuple[float, float], sign: int) -> None:
        for name, amount in zip(self.limits, demand, strict=True):
            self.used[name] += sign * amount

    def admit(self, attempt: Attempt, task: Task, cpu: float) -> Iterator[str]:
        demand: tuple[float, float] = cpu, task.memory
        if service := task.service:
            self.requests[service.name] += 1
            demand = _loaded(service, self.requests[service.name])
            if self.requests[service.name] == 1:
                self._add(_loaded(service, 0), -1)
        self.held[attempt] = demand
        self._add(demand, 1)
        for name, amount in task.resources:
            self.used_counted[name] += amount
        totals = [(name, self.used[name], limit) for name, limit in self.limits.items()]
        totals += [(name, self.used_counted[name], self.counted.get(name, 0)) for name, _ in task.resources]
        for name, used, limit in totals:
            if used > limit * (1 + 1e-12) + ROUNDING:
                yield f'with task "{task.name}", {used:,.10g} {name} are held of {limit:,.10g}'

    def release(self, attempt: Attempt, task: Task) -> None:
        if attempt not in self.held:
            return  # it failed before it was admitted
        self._add(self.held.pop(attempt), -1)
        for name, amount in task.resources:
            self.used_counted[name] -= amount
        if service := task.service:
            self.requests[service.name] -= 1
            if not self.requests[service.name]:
                self._add(_loaded(service, 0), 1)


def _loaded(service: Service, requests: int) -> tuple[float, float]:
    """What the request that makes this many holds; with none, what the idle container does."""
    _, factor = max(step for step in service.load_factors if step[0] <= requests)
    return service.cpu * factor, round(service.memory * factor)


def quotas_within_capacity(result: "Result") -> Iterator[str]:
    """Admitted tasks never hold more cores, memory or counted resources than their node has."""
    tasks, nodes = _tasks(result), {node.name: node for node in result.scenario.nodes}
    quotas = {name: _Quotas(node) for name, node in nodes.items()}
    shares: dict[Attempt, float] = {}
    for time, kind, node, task, attempt, detail in ev.read(result.log):
        if kind == ev.DISPATCH and detail is not None:
            shares[task, attempt] = detail
        elif kind == ev.ADMIT:
            cpu = shares.pop((task, attempt), tasks[task].cpu)
            for text in quotas[node].admit((task, attempt), tasks[task], cpu):
                yield _at(time, node, text)
        elif kind == ev.END:
            quotas[node].release((task, attempt), tasks[task])
        elif kind == ev.DOWN:
            quotas[node] = _Quotas(nodes[node])


def layers_present_while_used(result: "Result") -> Iterator[str]:
    """No task starts before its layers are there, and none of them is evicted from its pull to its end."""
    tasks = _tasks(result)
    resident = {node.name: [service.image for service in node.services] for node in result.scenario.nodes}
    present: defaultdict[str, set[str]] = defaultdict(set)
    users = {
        node: Counter(name for image in images for name in image.layers) for node, images in resident.items()
    }
    at_rest = {node: counts.copy() for node, counts in users.items()}
    using: defaultdict[str, set[Attempt]] = defaultdict(set)
    pulling: dict[tuple[str, str], tuple[str, ...]] = {}
    for time, kind, node, task, attempt, detail in ev.read(result.log):
        if kind in (ev.PULL, ev.START):
            layers = tasks[task].image.layers.keys()
            if (task, attempt) not in using[node]:
                using[node].add((task, attempt))
                users[node].update(layers)
            if kind == ev.PULL:
                pulling[node, task] = detail
            elif not layers <= present[node]:
                yield _at(time, node, f'task "{task}" starts without layer "{min(layers - present[node])}"')
        elif kind == ev.PULLED:
            pulled = pulling.pop((node, task), ())
            present[node].update(() if detail is None else pulled)
        # A failed pull lets go of the image at once: the evictions that follow may come before the end.
        if (kind == ev.END or (kind == ev.PULLED and detail is None)) and (task, attempt) in using[node]:
            using[node].remove((task, attempt))
            counts = users[node]
            for layer in tasks[task].image.layers:
                counts[layer] -= 1
        elif kind == ev.WARM:
            present[node].update(detail)
        elif kind == ev.EVICT:
            present[node].difference_update(detail)
            yield from (_at(time, node, f'layer "{x}" is evicted in use') for x in detail if users[node][x])
        elif kind == ev.DOWN:
            present[node], using[node], users[node] = set(), set(), at_rest[node].copy()


_OF_AN_ATTEMPT = {ev.ADMIT, ev.PULL, ev.PULLED, ev.FETCH, ev.FETCHED, ev.START, ev.END, ev.LOST}
_NEEDS = {ev.PULLED: ev.PULL, ev.FETCHED: ev.FETCH, ev.FETCH: ev.ADMIT, ev.START: ev.ADMIT}


def tasks_end_once(result: "Result") -> Iterator[str]:
    """A task has one attempt at a time, each step of it once and in order, and exactly one outcome.

    Where nodes schedule themselves it has one at a time on each node, and all ends but the first are
    duplicates. Tasks may lack an outcome only in a run that was cut short, or that says why it stopped.
    """
    tasks = _tasks(result)
    live: defaultdict[str, dict[str, tuple[int, set[str]]]] = defaultdict(dict)  # by task, then by node
    sent: dict[str, int] = {}
    over: set[str] = set()
    complete = shared = False
    for time, kind, node, task, attempt, detail in ev.read(result.log):
        if kind == ev.STOP:
            complete = detail is None
        elif kind == ev.SUBMIT:
            shared = True
        elif kind in (ev.DISPATCH, ev.REJECT):
            nodes = live[task]
            if node in nodes if shared and kind == ev.DISPATCH else task in over or nodes:
                state = "has ended" if task in over else f'is on "{next(iter(nodes))}"'
                yield _at(time, node, f'task "{task}" has a {kind} event while it {state}')
            if kind == ev.REJECT:
                over.add(task)
                continue
            if attempt <= sent.get(task, 0):
                yield _at(
                    time, node, f'task "{task}" is sent again as attempt {attempt}, which was lost or is over'
                )
            if tasks[task].node not in (None, node):
                yield _at(time, node, f'task "{task}" is pinned to "{tasks[task].node}"')
            nodes[node], sent[task] = (attempt, set()), attempt
        elif kind in _OF_AN_ATTEMPT:
            own, steps = live[task].get(node, (None, set()))
            if own != attempt:
                state = "it has ended" if task in over else f"attempt {attempt} is not on this node"
                yield _at(time, node, f'task "{task}" has a {kind} event, but {state}')
                continue
            need = ev.START if kind == ev.END and detail == "done" else _NEEDS.get(kind)
            if kind in steps:
                yield _at(time, node, f'task "{task}" has a second {kind} event')
            elif need and need not in steps:
                yield _at(time, node, f'task "{task}" has a {kind} event with no {need} event before it')
            steps.add(kind)
            if kind == ev.END:
                if (task in over) != (detail == ev.DUPLICATE):
                    fault = "is counted twice" if task in over else "is a duplicate of nothing"
                    yield _at(time, node, f'task "{task}" {fault}')
                over.add(task)
            if kind in (ev.END, ev.LOST):
                del live[task][node]
                if not live[task]:
                    del live[task]
    if complete:
        yield from (f'task "{task}" has no outcome, yet the run ended' for task in tasks if task not in over)


def silent_while_down(result: "Result") -> Iterator[str]:
    """A node that is down is given nothing and does nothing, and all that it held is lost with it."""
    down: set[str] = set()
    held: defaultdict[str, set[str]] = defaultdict(set)
    for time, kind, node, task, _, _ in ev.read(result.log):
        if kind == ev.DOWN:
            down.add(node)
        elif kind in (ev.END, ev.LOST) and (kind == ev.LOST) == (node in down):
            held[node].discard(task)
        elif kind in (ev.UP, ev.STOP):
            for name in sorted(down) if kind == ev.STOP else [node]:
                yield from (
                    _at(time, name, f'task "{each}" outlives its node') for each in sorted(held[name])
                )
            down.discard(node)
        elif node in down and kind != ev.FAULT:
            yield _at(time, node, f"there is a {kind} event while the node is down")
        elif kind == ev.DISPATCH:
            held[node].add(task)


def starts_after_causes(result: "Result") -> Iterator[str]:
    """No task starts before its arrival, its input, or the end of its parents, nor ends before its start."""
    tasks, leeway = _tasks(result), result.info.get("clock_uncertainty", 0) + ROUNDING
    # Where nodes schedule themselves, a parent's end may reach the log after its child's start.
    parents = {parent for task in tasks.values() for parent in task.after}
    done: dict[str, float] = {}
    for time, kind, _, task, _, detail in ev.read(result.log) if parents else ():
        if kind == ev.END and detail in ("done", ev.DUPLICATE) and task in parents:
            done[task] = min(time, done.get(task, time))
    read: set[tuple[str, int, str]] = set()
    fetched: set[Attempt] = set()
    started: dict[Attempt, float] = {}
    for time, kind, node, name, attempt, detail in ev.read(result.log):
        if kind == ev.FETCHED and detail is not None:
            fetched.add((name, attempt))
        elif kind == ev.READ:
            read.add((name, attempt, detail["object"]))
        elif kind == ev.END and time < started.pop((name, attempt), time) - ROUNDING:
            yield _at(time, node, f'task "{name}" ends before it starts')
        elif kind == ev.START:
            task, started[name, attempt] = tasks[name], time
            if time < task.arrival - leeway - ROUNDING * (result.scenario.slot or 0):
                yield _at(time, node, f'task "{name}" starts before its arrival at {task.arrival:.3f} s')
            if task.input and (name, attempt) not in fetched:
                yield _at(time, node, f'task "{name}" starts before its input has arrived')
            for each in task.reads:
                if (name, attempt, each) not in read:
                    yield _at(time, node, f'task "{name}" starts before it has read "{each}"')
            for parent in task.after:
                if parent not in done or time < done[parent] - leeway:
                    yield _at(time, node, f'task "{name}" starts before its parent "{parent}" is done')


CHECKERS: tuple[Callable[["Result"], Iterator[str]], ...] = (
    known_names,
    cache_within_capacity,
    quotas_within_capacity,
    layers_present_while_used,
    tasks_end_once,
    silent_while_down,
    starts_after_causes,
)

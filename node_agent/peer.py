"""CloudFIT's scheduling: a node picks its own tasks from the list that all nodes have. It does no I/O.

A driver passes in the time, other nodes' news and the ends of its tasks. It hands what `choose` returns to
the node's machine, and spreads `news`. The paper's task states follow from the accounts: NEW has neither a
live start nor an end, and an end wins over any start.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from operator import attrgetter
from random import Random
from statistics import fmean

from node_agent.accounts import Accounts, Began, Finished, News, Sampled
from node_agent.ledger import Ledger, hosts
from node_agent.load_average import LoadAverage
from node_agent.machine import NodeMachine
from node_agent.player import INSTANT
from workloads.model import Task
from workloads.sharing import Job, Sharing, locations

_NO_REQUIREMENTS = Job()
_LOAD_DIGITS = 4


@dataclass(frozen=True, slots=True)
class Rules:
    speculate_after: float | None
    """With no new task left, a node reruns one that began this long ago on another."""
    locality: bool = False
    max_load: float | None = None
    """Nothing starts while the load average per core is above this."""


@dataclass(frozen=True, slots=True)
class Charter:
    """What all nodes of a run agree on, beside the tasks."""

    rules: Rules
    nodes: tuple[str, ...]
    sharing: Sharing
    seed: int
    lost_after: float

    def members(self, community: str | None) -> Sequence[str]:
        return self.sharing.communities[community] if community else self.nodes

    def home(self, name: str) -> list[str]:
        """Where an object's copies lie if all nodes are there."""
        members = self.members(self.sharing.objects[name].community)
        return locations(name, members, self.nodes)[: self.sharing.replicas]

    def given(self, node: str, tasks: Sequence[Task]) -> list[str]:
        """The objects that a node holds from the start: its share of those that no task writes."""
        written = {name for task in tasks for name in task.writes}
        return [name for name in self.sharing.objects if name not in written and node in self.home(name)]


class Peer:
    def __init__(self, machine: NodeMachine, charter: Charter, tasks: Sequence[Task], now: float) -> None:
        self.name, self.charter = machine.node.name, charter
        self.accounts, self.load = Accounts(), LoadAverage(now)
        self.news: list[News] = []
        self.objects = dict.fromkeys(charter.given(self.name, tasks))
        """The objects that it holds."""
        self.running = 0
        self.next_time = now
        """When `choose` must be called again, if nothing happens before."""
        self._node, self._cache = machine.node, machine.cache
        self._ledger, self._background = Ledger(machine.node), 0.0
        self._jobs = charter.sharing.jobs
        self._tells_context = any(len(job.communities) > 1 for job in self._jobs.values())
        self._job_of = {task.name: task.job for task in tasks if task.job in self._jobs}
        self._taken_by: defaultdict[str | None, dict[str, None]] = defaultdict(dict)  # communities, by job
        empty = Ledger(machine.node)
        own = [task for task in tasks if task.node in (None, self.name) and hosts(self._node, empty, task)]
        Random(f"{charter.seed} shuffle {self.name}").shuffle(own)
        self._tasks = {task.name: (rank, task) for rank, task in enumerate(own)}
        self._unarrived = sorted(own, key=attrgetter("arrival"), reverse=True)
        self._awaited = {task.name: len(task.after) + 1 for task in own}  # parents, and its own arrival
        self._children: defaultdict[str, list[str]] = defaultdict(list)
        for task in own:
            for parent in task.after:
                self._children[parent].append(task.name)
        # A heap for each job with requirements, and one for the rest. Stale entries go when they come up.
        self._new: defaultdict[str | None, list[tuple[bool, int, str]]] = defaultdict(list)
        self._slow: defaultdict[str | None, list[tuple[float, int, str]]] = defaultdict(list)

    @property
    def idle(self) -> bool:
        """Whether it will start nothing more, unless it hears news or its background load changes."""
        return not self.running and self.next_time == math.inf

    def hear(self, node: str, life: int, first: int, news: Sequence[News]) -> None:
        """Takes a node's news from number `first` on. What follows a gap must be fetched again."""
        if life == self.accounts.lives[node]:
            self.accounts.missed.discard(node)
            if (known := self.accounts.heard[node] - first) >= 0:
                for each in news[known:]:
                    self._enter(node, each)

    def miss(self, node: str) -> None:
        """The node has been silent for too long. Its tasks count as new until it is heard again."""
        for task in self.accounts.miss(node):
            self._offer(task)

    def forget(self, node: str, recorded: Mapping[str, str]) -> None:
        """The controller has lost the node, and had `recorded` these outcomes from it."""
        for task in self.accounts.forget(node, recorded):
            self._offer(task)
        self.accounts.missed.discard(self.name)
        for task, status in recorded.items():
            self._release_children(task, status)

    def tell(self, news: News) -> None:
        self.news.append(news)
        self._enter(self.name, news)

    def set_background(self, now: float, cores: float) -> None:
        self.load.change(now, cores - self._background)
        self._background = cores

    def ended(self, now: float, task: Task, status: str) -> None:
        self._ledger.release(task)
        self.load.change(now, -task.cpu)
        self.running -= 1
        self.tell(Finished(task.name, status))

    def holders(self, name: str) -> Sequence[str]:
        """Where an object's copies should be: by the index, or else by its location key."""
        return list(self.accounts.index.get(name) or self.charter.home(name))

    def choose(self, now: float) -> list[Task]:
        """The tasks to start now."""
        while self._unarrived and self._unarrived[-1].arrival <= now + INSTANT:
            self._await_less(self._unarrived.pop().name)
        chosen = []
        while True:
            self.next_time = self._unarrived[-1].arrival if self._unarrived else math.inf
            context = self._context(now)
            if (choice := self._next(now, context)) is None or not self._ledger.fits(task := choice[0]):
                break
            self._ledger.take(task)
            self.load.change(now, task.cpu)
            self.running += 1
            self.tell(Began(task.name, now, choice[1]))
            chosen.append(task)
        if self._tells_context:
            self._follow_load()
            if context != self.accounts.contexts.get(self.name):
                self.tell(context)
        return chosen

    def _context(self, now: float) -> Sampled:
        sizes = self.charter.sharing.objects
        stored = sum(sizes[name].size for name in self.objects) if self._jobs else 0
        load = round(self.load.at(now) / self._node.cpu, _LOAD_DIGITS)
        return Sampled(load, self._ledger.memory, self._cache.capacity - self._cache.used - stored)

    def _follow_load(self) -> None:
        """Asks to be woken at the next sample, unless the load has settled."""
        if abs(self.load.value - self.load.runnable) / self._node.cpu > 10**-_LOAD_DIGITS / 4:
            self.next_time = min(self.next_time, self.load.next_sample)

    def _next(self, now: float, context: Sampled) -> tuple[Task, str] | None:
        """The first new task that may start here; with none, the oldest straggler. With its community."""
        new, slow = [], []
        for job in [*self._new, *self._slow]:
            first, oldest = self._first_new(job), self._oldest(job)
            if not (first or oldest) or (community := self._admits(job, context)) is None:
                continue
            new += [(first, community)] if first else []
            slow += [(oldest, community)] if oldest else []
        if new:
            (_, _, name), community = min(new)
        elif slow:
            (due, _, name), community = min(slow)
            if due > now + INSTANT:
                self.next_time = min(self.next_time, due)
                return None
        else:
            return None
        task = self._tasks[name][1]
        # A copy, since a player tells the runs of one task apart by identity.
        if task.work and not task.cpu:
            return replace(task, cpu=self._node.cpu, duration=task.work / self._node.cpu), community
        return replace(task), community

    def _first_new(self, job: str | None) -> tuple[bool, int, str] | None:
        heap, accounts = self._new[job], self.accounts
        while heap and (accounts.ended(heap[0][2]) or accounts.last_start(heap[0][2]) is not None):
            self._offer(heappop(heap)[2])
        if not heap:
            del self._new[job]
        return heap[0] if heap else None

    def _oldest(self, job: str | None) -> tuple[float, int, str] | None:
        heap = self._slow[job]
        while heap and heap[0][0] != self._straggles_from(heap[0][2]):
            _, rank, name = heappop(heap)
            if (due := self._straggles_from(name)) is not None:
                heappush(heap, (due, rank, name))
        if not heap:
            del self._slow[job]
        return heap[0] if heap else None

    def _straggles_from(self, name: str) -> float | None:
        start, delay = self.accounts.last_start(name), self.charter.rules.speculate_after
        if start is None or delay is None or self.accounts.ended(name):
            return None
        return None if self.accounts.runs_on(name, self.name) else start + delay

    def _admits(self, name: str | None, context: Sampled) -> str | None:
        """The community as whose member this node may start a task of the job now: "" for all nodes."""
        job, limit = self._jobs.get(name or "", _NO_REQUIREMENTS), self.charter.rules.max_load
        if (limit is not None and context.load > limit) or not _meets(context, job):
            self._follow_load()
            return None
        if not job.communities:
            return ""
        live = {
            community: members
            for community in job.communities
            if (members := [m for m in self.charter.members(community) if m not in self.accounts.missed])
        }
        chosen = [community for community in self._taken_by[name] if community in live]
        if not chosen:
            known = self.accounts.contexts | {self.name: context}
            loads = {
                community: fmean(known[m].load if m in known else 0 for m in members)
                for community, members in live.items()
                if any(m not in known or _meets(known[m], job) for m in members)
            }
            chosen = sorted(loads, key=loads.__getitem__)[:1]
        return next((community for community in chosen if self.name in live[community]), None)

    def _enter(self, node: str, news: News) -> None:
        self.accounts.enter(node, news)
        if isinstance(news, Began):
            if news.community:
                self._taken_by[self._job_of.get(news.task)][news.community] = None
            self._offer(news.task)
        elif isinstance(news, Finished):
            self._release_children(news.task, news.status)

    def _release_children(self, task: str, status: str) -> None:
        for child in self._children.pop(task, ()) if status == "done" else ():
            self._await_less(child)

    def _await_less(self, name: str) -> None:
        self._awaited[name] -= 1
        self._offer(name)

    def _offer(self, name: str) -> None:
        """Puts a task that this node could run where its state says."""
        if self._awaited.get(name, 1) or self.accounts.ended(name):
            return
        (rank, task), job = self._tasks[name], self._job_of.get(name)
        if self.accounts.last_start(name) is None:
            local = bool(task.reads) and all(each in self.objects for each in task.reads)
            heappush(self._new[job], (self.charter.rules.locality and not local, rank, name))
        elif (due := self._straggles_from(name)) is not None:
            heappush(self._slow[job], (due, rank, name))


def _meets(context: Sampled, job: Job) -> bool:
    roomy = context.free_memory >= job.free_memory and max(context.free_disk, 0) >= job.free_disk
    return roomy and (job.max_load is None or context.load <= job.max_load)

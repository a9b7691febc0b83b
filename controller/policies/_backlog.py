"""Tasks that a policy holds back, in a queue per type. The number of queues is bounded, whatever waits."""

import math
from collections.abc import Hashable, Iterator
from heapq import heappop, heappush

from workloads.model import Task

MAX_TYPES = 100
"""With more distinct demands waiting, similar ones share a queue until all of them have been placed."""
GRAINS = (0, 0.25, 0.5, 1, 2, 4, 16, 256)
"""The ever wider classes of similar demands, as powers of two. At 0, each demand is a type of its own."""

Entry = tuple[float, int, Task, int]
"""(rank, serial number, task, class of its image's size)."""


class Queue:
    """The waiting tasks of one type. Only the head may be placed."""

    __slots__ = ("entries", "head", "key", "mixed", "serial")
    head: Task
    serial: int
    """The head's place in the order in which tasks became ready."""

    def __init__(self, key: Hashable, mixed: bool) -> None:
        self.key, self.mixed = key, mixed
        self.entries: list[Entry] = []

    def __len__(self) -> int:
        return len(self.entries)

    def show_head(self) -> None:
        _, self.serial, self.head, _ = self.entries[0]


class _Types:
    """The queues of the tasks that are pinned to one node, or to none."""

    def __init__(self) -> None:
        self.queues: dict[Hashable, Queue] = {}
        self.coarseness = 0

    def key(self, task: Task, bulk: int) -> Hashable:
        if not (grain := GRAINS[self.coarseness]):
            return task.cpu, task.memory, task.resources, task.service, bulk
        amounts = task.cpu, task.memory, bulk, *(amount for _, amount in task.resources)
        classes = [math.ceil(math.log2(amount) / grain) if amount else None for amount in amounts]
        return task.service, *(name for name, _ in task.resources), *classes


class Backlog:
    """A type is a demand: cores, memory, counted resources, service and pin."""

    def __init__(self, shortest_first: bool = False) -> None:
        self._shortest_first, self._serial = shortest_first, 0
        self._by_pin: dict[str | None, _Types] = {}
        self.fresh: dict[Queue, None] = {}
        """The queues whose head may fit where the one before did not. The caller removes them."""

    def __bool__(self) -> bool:
        return bool(self._by_pin)

    def queues(self, pin: str | None = None) -> list[Queue]:
        """The queues of the tasks pinned to this node; by default, of those pinned to none."""
        return list(self._by_pin[pin].queues.values()) if pin in self._by_pin else []

    def add(self, task: Task, bulk: int) -> None:
        """`bulk` is 0 if every node has room for the task's image, and else grows with its size."""
        self._serial += 1
        if (types := self._by_pin.get(task.node)) is None:
            types = self._by_pin[task.node] = _Types()
        self._file(types, (task.duration if self._shortest_first else 0, self._serial, task, bulk))
        while len(types.queues) > MAX_TYPES and types.coarseness + 1 < len(GRAINS):
            queues, types.queues = types.queues, {}
            types.coarseness += 1
            for queue in queues.values():
                self.fresh.pop(queue, None)
                for entry in queue.entries:
                    self._file(types, entry)

    def pop(self, queue: Queue) -> Task:
        task = heappop(queue.entries)[2]
        if queue.entries:
            queue.show_head()
            if queue.mixed:
                self.fresh[queue] = None
        else:
            self.fresh.pop(queue, None)
            queues = self._by_pin[task.node].queues
            del queues[queue.key]
            if not queues:
                del self._by_pin[task.node]
        return task

    def drain(self) -> Iterator[Task]:
        """Empties the backlog, in the order in which it was filled."""
        entries = [e for types in self._by_pin.values() for q in types.queues.values() for e in q.entries]
        self._by_pin, self.fresh = {}, {}
        return (entry[2] for entry in sorted(entries, key=lambda entry: entry[1]))

    def _file(self, types: _Types, entry: Entry) -> None:
        key = types.key(entry[2], entry[3])
        if (queue := types.queues.get(key)) is None:
            queue = types.queues[key] = Queue(key, bool(types.coarseness or entry[3]))
        heappush(queue.entries, entry)
        if queue.entries[0] is entry:
            queue.show_head()
            if queue.mixed or len(queue.entries) == 1:
                self.fresh[queue] = None

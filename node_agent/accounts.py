"""What a node that schedules itself knows of the others. Each speaks only for itself."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct


class Began(Struct, tag=True, array_like=True):
    task: str
    at: float
    community: str = ""


class Finished(Struct, tag=True, array_like=True):
    task: str
    status: str


class Stored(Struct, tag=True, array_like=True):
    """An entry of the index of data objects."""

    name: str
    holders: list[str]


class Sampled(Struct, tag=True, array_like=True):
    """A node's context."""

    load: float
    """Per core."""
    free_memory: int
    free_disk: int


News = Began | Finished | Stored | Sampled
_RECORD = ""  # stands for the controller, which vouches for what lost nodes had finished


class Accounts:
    """A node's news is a list that only grows, so a repeat is harmless and a gap shows."""

    def __init__(self) -> None:
        self.lives: Counter[str] = Counter()
        """How often each node has been lost. News of an earlier life is void."""
        self.heard: Counter[str] = Counter()
        """How much of each node's news is in."""
        self.missed: set[str] = set()
        """Nodes that are lost, or have been silent for too long."""
        self.contexts: dict[str, Sampled] = {}
        self.index: dict[str, dict[str, None]] = {}
        """Where each written object's copies were put."""
        self._running: defaultdict[str, dict[str, float]] = defaultdict(dict)  # by task, then by node
        self._ended: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._tasks_of: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def enter(self, node: str, news: News) -> None:
        self.heard[node] += 1
        match news:
            case Began(task, at):
                self._running[task][node] = at
                self._tasks_of[node][task] = None
            case Finished(task, status):
                self._running[task].pop(node, None)
                self._ended[task][node] = status
            case Stored(name, holders):
                self.index.setdefault(name, {}).update(dict.fromkeys(holders))
            case Sampled():
                self.contexts[node] = news

    def miss(self, node: str) -> Sequence[str]:
        """Returns the tasks that the node had taken."""
        self.missed.add(node)
        return list(self._tasks_of[node])

    def forget(self, node: str, recorded: Mapping[str, str]) -> Sequence[str]:
        """The node is lost, and of its results only the `recorded` count. Returns the tasks it had taken."""
        tasks = self.miss(node)
        for task in self._tasks_of.pop(node):
            self._running[task].pop(node, None)
            self._ended[task].pop(node, None)
        for task, status in recorded.items():
            self._ended[task][_RECORD] = status
        self.lives[node] += 1
        self.heard[node] = 0
        self.contexts.pop(node, None)
        return tasks

    def ended(self, task: str) -> bool:
        return bool(self._ended.get(task))

    def last_start(self, task: str) -> float | None:
        """The latest start of the task on a node that is not missed, if it is running there."""
        starts = self._running.get(task, {})
        return max((at for node, at in starts.items() if node not in self.missed), default=None)

    def runs_on(self, task: str, node: str) -> bool:
        return node in self._running.get(task, ())

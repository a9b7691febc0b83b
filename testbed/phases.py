"""A task's time from ready to end, split into wait, pull, start and run."""

from dataclasses import dataclass

from node_agent import events
from testbed.outcomes import deciding_attempts
from testbed.result import Result

PHASES = ("wait", "pull", "start", "run")


@dataclass(frozen=True, slots=True)
class Timing:
    """One task that was done, in scenario seconds. The four phases add up to `end - ready`."""

    node: str
    ready: float
    began: float
    end: float
    pull: float
    """Its own pull and its input."""
    start: float
    """From when it had its quota, layers and input until its container had begun."""
    bytes_pulled: int | None

    @property
    def wait(self) -> float:
        """For a decision, for resources, for the link, and for other tasks' pulls."""
        return self.began - self.ready - self.pull - self.start

    @property
    def run(self) -> float:
        return self.end - self.began


def start_delays(result: Result) -> dict[str, float]:
    """The start phase of each task that started."""
    images = {task.name: task.image for task in result.scenario.tasks}
    cleared: dict[tuple[str, str], float] = {}
    deciding = {} if result.outcomes.runs is None else deciding_attempts(result.log)
    pulling: dict[str, tuple[str, ...]] = {}
    arrived: dict[tuple[str, str], float] = {}
    delays = {}
    for time, kind, node, task, attempt, detail in events.read(result.log):
        if kind in (events.ADMIT, events.FETCHED, events.READ):
            cleared[task, node] = time
        elif kind == events.PULL:
            pulling[node] = detail
        elif kind == events.PULLED and detail is not None:
            arrived.update(((node, layer), time) for layer in pulling[node])
        elif kind == events.START and deciding.get(task, attempt) == attempt:
            layers = max((arrived.get((node, layer), 0.0) for layer in images[task].layers), default=0.0)
            delays[task] = time - max(cleared[task, node], layers)
    return delays


def timings(result: Result) -> dict[str, Timing]:
    o, tasks, delays = result.outcomes, result.scenario.tasks, start_delays(result)
    return {
        tasks[at].name: Timing(
            *(str(o.node[at]), o.ready[at], o.start[at], o.end[at], o.pull_seconds[at] + o.input_seconds[at]),
            *(delays[tasks[at].name], o.bytes_pulled[at]),
        )
        for at in o.done()
    }

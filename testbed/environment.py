"""Any scenario as a Gymnasium environment: a step places one task."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from controller.cluster import Cluster, NodeView
from controller.learning.agent import AgentPolicy, action_mask
from controller.learning.observers import NodeObserver, Observation, Observer
from controller.strategy import EvictionLike, choose_strategy
from node_agent import events
from testbed.result import Result, describe
from testbed.rewards import Reward, default_reward
from testbed.scenario_file import ScenarioLike, load_scenario
from testbed.simulation import as_stored
from testbed.simulator import Simulation
from testbed.training.job import FIRST_TRAINING_SEED
from workloads.errors import InputError
from workloads.model import Task

Info = dict[str, Any]


class Environment(gymnasium.Env[Observation, np.int64]):
    """The action is a node's index. A step's reward is that of the tasks that ended before the next choice.

    `info` has `action_mask`; `task`, the name of the task to place next; `rewards`, the step's reward by
    task; and `replaced`, which is true if the action was masked and the first allowed node took the task.
    """

    def __init__(
        self,
        scenario: ScenarioLike,
        *,
        settings: Mapping[str, object] | None = None,
        observer: type[Observer] = NodeObserver,
        reward: Reward | None = None,
        eviction: EvictionLike | None = None,
        order: str | None = None,
        pull: str | None = None,
    ) -> None:
        self._source, self._settings, self._observer_type, self._own_reward = (
            scenario,
            settings,
            observer,
            reward,
        )
        self._strategy = choose_strategy(AgentPolicy, eviction, order, pull)
        self._start(None)
        most = np.finfo(np.float32).max
        self.observation_space = gymnasium.spaces.Box(-most, most, self._observer.shape, np.float32)
        self.action_space = gymnasium.spaces.Discrete(len(self.cluster.nodes))
        self._shape = self._observer.shape

    @property
    def cluster(self) -> Cluster:
        """What a policy would see now."""
        return self._simulation.dispatcher.cluster

    def action_masks(self) -> NDArray[np.bool_]:
        """The nodes that may take the task. After the last step, all of them."""
        return self._mask.copy()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        """Plays the scenario under `seed`, as `simulate` would; with none, under a seed kept for training."""
        super().reset(seed=seed)
        self._start(int(self.np_random.integers(FIRST_TRAINING_SEED, 2**62)) if seed is None else seed)
        if self._observer.shape != self._shape:
            raise InputError("the number of nodes changes with the seed; give the nodes a seed of their own")
        observation, info = self._next()
        if self._task is None:
            raise InputError("no task of the scenario can be placed; `testbed simulate` says why")
        return observation, info

    def step(self, action: np.int64 | int) -> tuple[Observation, float, bool, bool, Info]:
        if self._task is None:
            raise gymnasium.error.ResetNeeded("no task waits to be placed; call reset()")
        if not 0 <= (index := int(action)) < len(self._mask):
            raise InputError(f"the action is {action}; give a node's index, from 0 to {len(self._mask) - 1}")
        replaced = not self._mask[index]
        node = self.cluster.nodes[int(self._mask.argmax()) if replaced else index]
        self._simulation.dispatcher.take(self._task, node)
        self._chosen[node] = None
        self._observer.placed(node)
        self._unpaid[self._task.name] = self._task, node
        observation, info = self._next()
        rewards = self._pay()
        # Even at a horizon, every task has now been paid for: there is no value left to bootstrap.
        over = self._task is None
        return (
            observation,
            sum(rewards.values(), 0.0),
            over,
            False,
            info | {"rewards": rewards, "replaced": replaced},
        )

    def result(self) -> Result:
        """The episode so far, with the tables and metrics of any other run."""
        scenario = self._simulation.scenario
        info = describe(scenario, self._strategy, "simulated") | {"model": "ideal"}
        return Result(scenario, list(self._simulation.log), info)

    def _start(self, seed: int | None) -> None:
        scenario = as_stored(load_scenario(self._source, seed, self._settings), self._strategy)
        self._simulation, self._reward = (
            Simulation(scenario, self._strategy),
            self._own_reward or default_reward(scenario),
        )
        self._observer, self._questions = self._observer_type(self.cluster), self._ask()
        self._task: Task | None = None
        self._mask = np.ones(len(scenario.nodes), np.bool_)
        self._chosen: dict[NodeView, None] = {}
        self._unpaid: dict[str, tuple[Task, NodeView]] = {}
        self._read = 0

    def _ask(self) -> Iterator[tuple[Task, NDArray[np.bool_]]]:
        """Each task that has a node to go to. The others are put off until the next decision."""
        simulation, dispatcher = self._simulation, self._simulation.dispatcher
        for ready, _ in simulation.requests():
            if not ready:
                continue
            self._observer.begin(len(ready))
            for task in ready:
                if nodes := self.cluster.capable(task):
                    yield task, action_mask(nodes, self.cluster)
                else:
                    self._observer.placed(dispatcher.take(task, None))
            simulation.send(dispatcher.commit(self._chosen))
            self._chosen = {}

    def _next(self) -> tuple[Observation, Info]:
        self._task, self._mask = next(self._questions, (None, np.ones_like(self._mask)))
        info = {"action_mask": self._mask.astype(np.int8), "task": self._task and self._task.name}
        seen = np.zeros(self._shape, np.float32) if self._task is None else self._observer.observe(self._task)
        return seen, info

    def _pay(self) -> dict[str, float]:
        """The rewards of the tasks that have ended; when the run stops, also of the rest, at their age."""
        log, ends = self._simulation.log, {}
        for time, kind, _, name, _, _ in events.read(log, self._read):
            if kind == events.END:
                ends[name] = time
            elif kind == events.STOP:
                ends = dict.fromkeys(self._unpaid, time) | ends
        self._read, rewards = len(log), {}
        for name, end in ends.items():
            task, node = self._unpaid.pop(name)
            rewards[name] = float(self._reward(task, node.spec, end - task.arrival))
        return rewards

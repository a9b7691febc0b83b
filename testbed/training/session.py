"""`train`: from a scenario and a learned policy to weights, learning curves and an evaluation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from controller.learning.agent import NetworkPolicy
from controller.learning.weights import Weights, store
from controller.strategy import EvictionLike, PolicyLike, Strategy, choose_strategy
from testbed.metrics import offloading
from testbed.result import check_free, claim
from testbed.scenario_file import ScenarioLike
from testbed.simulation import play
from testbed.sweep import Comparison, compare
from testbed.sweep.plan import make_plan
from testbed.training import running
from testbed.training.job import FIRST_TRAINING_SEED, VALIDATION_SEEDS, Job
from workloads.errors import InputError, PlatformError
from workloads.scenario import Scenario
from workloads.tables import write_table

if TYPE_CHECKING:
    import pandas as pd

LEARNED = "gru-sac, gru-ppo, sac, ppo, dqn, ojts or shared-ppo"
MAX_SEEDS = 1000
CURVE_COLUMNS = ("seed", "episode", "choices", "reward", "cpu_seconds")


@dataclass(frozen=True)
class Training:
    weights: Path
    folder: Path
    """Beside the weights: checkpoints, curves.csv, and with an evaluation, runs.csv."""
    scenario: str
    policy: str
    seed: int
    """The learner whose weights were kept."""
    rows: list[dict[str, float]]
    metric: str
    """What the scenario is judged by: `reward`, or else `act`."""
    evaluation: Comparison | None
    notes: tuple[str, ...]

    @property
    def curves(self) -> "pd.DataFrame":
        """curves.csv: a row per learner and episode."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=CURVE_COLUMNS)


def need_training_libraries() -> None:
    if missing := [name for name in ("jax", "optax") if find_spec(name) is None]:
        raise PlatformError(
            f"training needs {' and '.join(missing)}; install the train extra with "
            "`pip install 'edge-testbed[train]'`, or in a checkout `uv sync --extra train`"
        )


def train(
    scenario: ScenarioLike,
    policy: PolicyLike,
    out: str | Path,
    *,
    episodes: int = 100,
    seed: int = 1,
    seeds: int = 1,
    evaluate: int = 5,
    settings: Mapping[str, object] | None = None,
    tuning: Mapping[str, Any] | None = None,
    eviction: EvictionLike | None = None,
    order: str | None = None,
    pull: str | None = None,
    resume: bool = False,
    force: bool = False,
    jobs: int | None = None,
    ray_address: str | None = None,
    progress: Callable[[str], None] = lambda message: None,
) -> Training:
    """Trains `seeds` learners, counting up from `seed`, and writes the best one's weights to `out`.

    They are then played beside heuristics on scenario seeds 1 to `evaluate`, which training never uses.
    """
    counts = {"episodes": (episodes, 1), "seed": (seed, 0), "seeds": (seeds, 1), "evaluate": (evaluate, 0)}
    for name, (value, least) in (counts | {"jobs": (1 if jobs is None else jobs, 1)}).items():
        if value < least:
            raise InputError(f"--{name} is {value}; give {least} or more")
    if max(seeds, evaluate) > MAX_SEEDS:
        raise InputError(f"--seeds and --evaluate go up to {MAX_SEEDS:,}")
    strategy = choose_strategy(policy, eviction, order, pull)
    if not isinstance(strategy.policy, NetworkPolicy):
        raise InputError(f"policy {strategy.policy_name} has nothing to train; choose {LEARNED}")
    out, point = Path(out), {key: [value] for key, value in (settings or {}).items()}
    folder = out.with_name(f"{out.name or 'weights'}.training")
    _check_free(out, folder, resume, force)
    job = Job(make_plan(scenario, {"": strategy}, [FIRST_TRAINING_SEED], point), tuning or {})
    need_training_libraries()
    from testbed.training.learner import method_of

    method_of(job)  # refuses bad tuning before anything is replaced
    if not resume:
        claim(folder, force=True)
        for stale in (*folder.glob("checkpoint-*.npz"), *folder.glob("weights-*.npz"), folder / "curves.csv"):
            stale.unlink(missing_ok=True)

    def on_episode(learner: int, row: running.Row) -> None:
        progress(
            f"{f'seed {learner}, ' if seeds > 1 else ''}episode {row['episode']} of {episodes}: "
            f"reward {row['reward']:,.3f} over {row['choices']:,} choices, {row['cpu_seconds']:.1f} CPU s"
        )

    course, numbers = running.Course(job, episodes, folder, on_episode), list(range(seed, seed + seeds))
    if ray_address or (seeds > 1 and jobs != 1):
        learners = running.on_ray(course, numbers, jobs, ray_address)
    else:
        learners = running.here(course, numbers)
    rows = [{"seed": number} | row for number, (_, curve) in learners.items() for row in curve]
    write_table(folder / "curves.csv", CURVE_COLUMNS, ([row[name] for name in CURVE_COLUMNS] for row in rows))

    first = job.scenario(FIRST_TRAINING_SEED)
    metric, rivals = _judged_by(first)
    best = _best(job, {number: weights for number, (weights, _) in learners.items()}, metric, folder)
    store(out, learners[best][0].to_bytes())
    name, evaluation = job.policy.command_name(), None
    if evaluate:
        progress(f"Evaluating on {evaluate} seeds never trained on")
        policies: dict[str, PolicyLike | Strategy] = {name: _with_weights(strategy, out)}
        evaluation = compare(
            job.plan.sources[0],
            policies | {rival: rival for rival in rivals},
            seeds=range(1, evaluate + 1),
            eviction=eviction,
            order=order,
            pull=pull,
            jobs=1,
        )
        evaluation.write_runs(folder / "runs.csv")
    same = all(
        repr(one) == repr(other) for one, other in zip(first.tasks, job.scenario(1).tasks, strict=False)
    )
    notes = ("The workload is the same under every seed, so the evaluation is not on fresh tasks.",) * same
    return Training(out, folder, first.name, name, best, rows, metric, evaluation, notes)


def _check_free(out: Path, folder: Path, resume: bool, force: bool) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a directory; give a file for the weights")
    if resume and force:
        raise InputError("--resume goes on from the checkpoints, and --force deletes them; give one")
    has_checkpoints = any(folder.glob("checkpoint-*.npz"))
    if resume and not has_checkpoints:
        raise InputError(f"{folder} has no checkpoint; leave out --resume")
    if not (resume or force) and (out.exists() or has_checkpoints):
        going_on = ", --resume to train on" if has_checkpoints else ""
        there = out if out.exists() else folder
        raise InputError(f"{there} exists; give another --out{going_on}, or --force to replace it")
    check_free(folder, force=True)


def _judged_by(scenario: Scenario) -> tuple[str, tuple[str, ...]]:
    """The metric, and the heuristics to beat."""
    if any(node.services for node in scenario.nodes):
        return "reward", ("first-fit", "worst-fit", "tetris")
    return "reward" if offloading.applies(scenario) else "act", ("random", "greedy", "largest-share")


def _with_weights(strategy: Strategy, weights: Path) -> Strategy:
    return replace(strategy, policy=choose_strategy(strategy.policy, weights=weights).policy)


def _best(job: Job, learners: Mapping[int, Weights], metric: str, folder: Path) -> int:
    if len(learners) == 1:
        return next(iter(learners))
    scores = {}
    for number, weights in learners.items():
        store(path := folder / f"weights-{number}.npz", weights.to_bytes())
        strategy = _with_weights(job.strategy, path)
        values = [play(job.scenario(seed), strategy).summary[metric] or 0.0 for seed in VALIDATION_SEEDS]
        scores[number] = fmean(values) if metric == "reward" else -fmean(values)
    return max(scores, key=scores.__getitem__)

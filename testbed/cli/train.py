"""The command that trains a learned policy."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from testbed.cli import options as o
from testbed.one_core import use_one_core


def train(
    scenario: o.ScenarioName,
    policy: Annotated[
        str, Option("--policy", metavar="P", help="gru-sac, gru-ppo, sac, ppo, dqn, ojts or shared-ppo.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The weights. The rest goes to FILE.training/.")],
    episodes: Annotated[
        int, Option(metavar="N", help="Each is a run, or several of a small scenario.")
    ] = 100,
    seed: Annotated[int, Option(metavar="N", help="The first learner's seed.")] = 1,
    seeds: Annotated[int, Option(metavar="N", help="Learners to train over Ray. The best is kept.")] = 1,
    evaluate: Annotated[int, Option(metavar="N", help="Seeds, never trained on, to judge it by.")] = 5,
    settings: o.Settings = None,
    tune: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A setting of the learning method: batch=500.")
    ] = None,
    eviction: o.EvictionName = None,
    order: o.Order = None,
    pull: o.Pull = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Learners at once. Default: one per core.")] = None,
    ray_address: Annotated[str | None, Option(metavar="HOST:PORT", help="An existing Ray cluster.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoints, up to --episodes.")] = False,
    force: o.Force = False,
) -> None:
    """Train a learned policy in the simulator, and evaluate it on fresh seeds."""
    use_one_core()
    from testbed import training
    from testbed.sweep.text import format_comparison

    try:
        trained = training.train(
            scenario,
            policy,
            out,
            episodes=episodes,
            seed=seed,
            seeds=seeds,
            evaluate=evaluate,
            settings=o.parse_settings(settings),
            tuning=o.parse_settings(tune),
            eviction=eviction,
            order=order,
            pull=pull,
            resume=resume,
            force=force,
            jobs=jobs,
            ray_address=ray_address,
            progress=lambda message: print(message, file=sys.stderr, flush=True),
        )
    except KeyboardInterrupt:
        print(
            "\nInterrupted. The same command with --resume goes on from the last checkpoint.", file=sys.stderr
        )
        raise Exit(1) from None
    from testbed.training.page import write_training_page

    if trained.evaluation is not None:
        print(format_comparison(trained.evaluation, trained.metric), *trained.notes, sep="\n")
    print(f"Weights: {out}\nReport: {write_training_page(trained)}")

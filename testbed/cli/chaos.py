"""The command that tries the testbed itself against faults."""

from typing import Annotated

from typer import Exit, Option

SIMULATED_RUNS, REAL_RUNS = 10_000, 50


def chaos(
    real: Annotated[bool, Option("--real", help="On containers, in a stack of its own.")] = False,
    runs: Annotated[int | None, Option(min=1, help="By default 10,000 simulated or 50 real.")] = None,
    seed: Annotated[int, Option(help="The first run's seed.")] = 1,
) -> None:
    """Check that runs with random faults lose no task, count none twice, and end."""
    seeds, failed = range(seed, seed + (runs or (REAL_RUNS if real else SIMULATED_RUNS))), 0
    if real:
        from testbed.chaos.real import trials
        from testbed.stack.life_cycle import project_name

        for trial in trials(seeds, f"{project_name()}-chaos"):
            failed += bool(trial.problems)
            outcome = "; ".join(trial.problems[:3]) or "sound"
            print(
                f"seed {trial.seed}, {trial.policy}, {trial.fault}, {trial.seconds:.1f} s: {outcome}",
                flush=True,
            )
    else:
        from testbed.chaos.simulated import try_seed

        for each in seeds:
            if problems := try_seed(each):
                failed += 1
                print(f"seed {each}: {problems[0]}", flush=True)
    print(f"{len(seeds) - failed:,} of {len(seeds):,} runs were sound.")
    if failed:
        raise Exit(1)

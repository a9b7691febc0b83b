"""The commands that make one run."""

import shlex

from testbed.cli import options as o


def simulate(
    scenario: o.ScenarioName,
    policy: o.PolicyName,
    out: o.Out,
    eviction: o.EvictionName = None,
    order: o.Order = None,
    pull: o.Pull = None,
    seed: o.Seed = None,
    settings: o.Settings = None,
    weights: o.Weights = None,
    calibration: o.CalibrationFile = None,
    force: o.Force = False,
) -> None:
    """Play a scenario on the virtual clock."""
    import testbed
    from testbed.console import print_result
    from testbed.result import check_free

    check_free(out, force)
    loaded = testbed.load_scenario(scenario, seed, o.parse_settings(settings))
    result = testbed.simulate(
        loaded,
        policy,
        eviction=eviction,
        order=order,
        pull=pull,
        weights=weights,
        calibration=calibration,
        out=out,
        force=force,
    )
    print_result(result, out)
    print(f"For its figures: testbed report {shlex.quote(str(out))}")


def run(
    scenario: o.ScenarioName,
    policy: o.PolicyName,
    out: o.Out,
    eviction: o.EvictionName = None,
    order: o.Order = None,
    pull: o.Pull = None,
    seed: o.Seed = None,
    settings: o.Settings = None,
    weights: o.Weights = None,
    allow_network: o.AllowNetwork = False,
    force: o.Force = False,
) -> None:
    """Run a scenario on real containers."""
    import testbed
    from controller.strategy import choose_strategy
    from testbed.console import print_result
    from testbed.real import measure

    strategy = choose_strategy(policy, eviction, order, pull, weights)
    loaded = testbed.load_scenario(scenario, seed, o.parse_settings(settings))
    result = measure(loaded, strategy, out, force, allow_network)
    print_result(result, out)
    from testbed.report.run import write_run_report

    print(f"Report: {write_run_report(result, out)}")

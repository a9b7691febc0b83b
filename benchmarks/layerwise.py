"""layerwise against ILR-SA on batches, and against Kubernetes on arrivals.

Usage: python benchmarks/layerwise.py [LAYERS_CSV] [--seeds N] [--first-seed N] [--only PART] [--real]
LAYERS_CSV is a catalogue of real images; without it only the ILR-SA paper's scenario is run.
--real runs the catalogue's batch of 200 tasks on containers instead. It, and planning, need an idle machine.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean, mean

import testbed
from testbed.bounds import lower_bounds

CATALOGUE = Path(__file__).with_name("real-catalogue.yaml")
FIRST_SEED = 101
"""layerwise was tuned on seeds 1 to 8."""
SIZES = 200, 1000
METRICS = "act", "makespan"
PAIRS = {
    "layerwise": ("ilr-sa", "layerwise"),
    "no pulling ahead": ("ilr-sa", "layerwise,pull=admitted,order=strict"),
    "no search": ("ilr-sa", "layerwise,steps=0"),
    "both pull ahead": ("ilr-sa,pull=ahead,order=overtake", "layerwise"),
}


def load(layers: Path | None, seed: int, count: int, **workload: object) -> testbed.Scenario:
    """The real catalogue's scenario, or with no catalogue the paper's."""
    settings = {f"workload.{key}": value for key, value in (workload | {"count": count}).items()}
    if layers is None:
        return testbed.load_scenario("ilr-sa", seed, settings)
    return testbed.load_scenario(CATALOGUE, seed, settings | {"images.file": str(layers.resolve())})


def title(layers: Path | None) -> str:
    return "real catalogue" if layers else "paper"


def finished(result: testbed.Result) -> dict:
    if result.summary["done"] != result.summary["tasks"]:
        raise SystemExit(f"{result.summary['policy']} left tasks undone in {result.scenario}")
    return result.summary


def gains(scenario: testbed.Scenario) -> dict[str, list[float]]:
    """ILR-SA's ACT and makespan over each variant's, and over the lower bounds."""
    policies = dict.fromkeys(policy for pair in PAIRS.values() for policy in pair)
    runs = {policy: finished(testbed.simulate(scenario, policy)) for policy in policies}
    bounds = lower_bounds(scenario, preloaded=False)
    ratios = {name: [runs[one][m] / runs[other][m] for m in METRICS] for name, (one, other) in PAIRS.items()}
    return ratios | {"lower bound": [runs["ilr-sa"][m] / getattr(bounds, m) for m in METRICS]}


def batches(catalogues: list[Path | None], seeds: range) -> None:
    print("ILR-SA's ACT / makespan over layerwise's: geometric means (and the least ACT ratio)")
    for layers in catalogues:
        rows = {str(count): [gains(load(layers, seed, count)) for seed in seeds] for count in SIZES}
        rows["both"] = [instance for instances in rows.values() for instance in instances]
        print(f"{title(layers):18}", *(f"{size + ' tasks':>20}" for size in rows))
        for name in rows["both"][0]:
            cells = []
            for instances in rows.values():
                acts, makespans = zip(*(instance[name] for instance in instances), strict=True)
                cells.append(
                    f"{geometric_mean(acts):.2f} / {geometric_mean(makespans):.2f} ({min(acts):.2f})"
                )
            print(f"  {name:16}", *(f"{cell:>20}" for cell in cells), flush=True)


def online(layers: Path, seeds: range) -> None:
    print("Poisson arrivals at 70% CPU load, 1,000 tasks: mean time to start; least gain over kubernetes")
    scenarios = [load(layers, seed, 1000, generator="poisson", load=0.7) for seed in seeds]
    policies = "kubernetes", "kubernetes,eviction=lru", "ilr-sa", "layerwise", PAIRS["no pulling ahead"][1]
    waits = {p: [finished(testbed.simulate(s, p))["time_to_start"] for s in scenarios] for p in policies}
    for policy, values in waits.items():
        least = min(theirs / ours for theirs, ours in zip(waits["kubernetes"], values, strict=True))
        print(f"  {policy:38} {mean(values):7.1f} s {least:6.1f}x")


def planning(catalogues: list[Path | None], seeds: range) -> None:
    print("Seconds to plan 1,000 tasks on 8 nodes: mean, most")
    for layers in catalogues:
        for policy in ("ilr-sa", "ilr-sa-ex", "layerwise"):
            times = [testbed.simulate(load(layers, s, 1000), policy).summary["plan_seconds"] for s in seeds]
            print(f"  {title(layers):15} {policy:10} {mean(times):.2f} {max(times):.2f}")


def real(layers: Path | None, seeds: range) -> None:
    print("ILR-SA over layerwise, 200 tasks: simulated ratio, measured ratio, their difference")
    for seed in seeds:
        scenario = load(layers, seed, 200)
        simulated, measured = (
            [finished(clock(scenario, policy)) for policy in PAIRS["layerwise"]]
            for clock in (testbed.simulate, testbed.run)
        )
        for metric in METRICS:
            foreseen, found = (theirs[metric] / ours[metric] for theirs, ours in (simulated, measured))
            print(f"  seed {seed} {metric:9} {foreseen:.3f} {found:.3f} {found / foreseen - 1:+.1%}")
        for run in measured:
            print(f"  seed {seed} {run['policy']}: {run['verdict']}", *run["reasons"], flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("layers", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, help="default: 20, or 3 with --real")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--only", choices=["batches", "online", "planning"])
    parser.add_argument("--real", action="store_true")
    given = parser.parse_args()
    if given.only == "online" and not given.layers:
        parser.error("the online case needs LAYERS_CSV")
    if given.seeds is not None and given.seeds < 1:
        parser.error("--seeds is 1 or more")
    seeds = range(given.first_seed, given.first_seed + (given.seeds or (3 if given.real else 20)))
    if given.real:
        return real(given.layers, seeds)
    catalogues = [None, given.layers] if given.layers else [None]
    if given.only in (None, "batches"):
        batches(catalogues, seeds)
    if given.only in (None, "online") and given.layers:
        online(given.layers, seeds)
    if given.only in (None, "planning"):
        planning(catalogues, seeds)


if __name__ == "__main__":
    try:
        main()
    except (testbed.InputError, testbed.PlatformError) as error:
        raise SystemExit(str(error)) from None

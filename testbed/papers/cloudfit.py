"""Steffenel, Kirsch Pinheiro and Souveyet, "Assessing the Impact of Unbalanced Resources and Communications
in Edge Computing": background load, a partition, speculation, and the storage benchmark.
"""

from collections.abc import Iterator

import pandas as pd

from controller.strategy import choose_strategy
from testbed.papers import _cloudfit_cases as cases
from testbed.report import charts
from testbed.report.activity import Activity
from testbed.report.page import Figure, Notice, Part, Section, Table, write_page
from testbed.report.timeline import timeline
from testbed.reproduction import Paper
from testbed.result import Result
from testbed.simulation import play
from workloads.scenario import Scenario

PLAIN, AWARE = "cloudfit", "cloudfit-context"
PUBLISHED_MAKESPANS, PUBLISHED_PEAK = {(0.5, PLAIN): 222.4, (0.5, AWARE): 239.2}, 1.66
SIZES = [10**power for power in range(3, 9)]
REPEATS, REAL_REPEATS = 10, {10**7: 3, 10**8: 1}
"""Of each transfer. On real links the largest take so long that they are repeated less."""


class CloudfitPaper(Paper):
    runs_on_containers = True

    def run(self) -> str:
        lines: list[str] = []
        doubts: list[str] = []
        parts = [*self._load(lines, doubts), *self._worked(lines, doubts), *self._storage(lines, doubts)]
        if doubts:
            parts.insert(0, Notice("Some runs are suspect", doubts, "warning"))
        clock = "Measured on containers" if self.real else "Simulated"
        write_page(self.out, "CloudFIT, reproduced", lines, parts, subtitle=clock)
        return "\n".join([*lines, *(f"Suspect: {doubt}" for doubt in doubts)])

    def _run(self, name: str, scenario: Scenario, policy: str, doubts: list[str]) -> Result:
        if not self.real:
            result = play(scenario, choose_strategy(policy))
            result.save(self.out / name)
            return result
        from testbed.real import measure

        result = measure(scenario, choose_strategy(policy), self.out / name)
        doubts += [f"{name}: {reason}" for reason in result.summary["reasons"]]
        return result

    def _load(self, lines: list[str], doubts: list[str]) -> Iterator[Part]:
        # The tasks are all alike, so another seed would give the same times.
        runs = {
            (cores, policy): self._run(
                f"load-{cores * 100:.0f}-{policy}", cases.loaded(cores), policy, doubts
            )
            for cores in ((0.5,) if self.real and self.quick else (0.5, 0.9))
            for policy in (PLAIN, AWARE)
        }
        makespans = {case: result.summary["makespan"] for case, result in runs.items()}
        loads = {case: cases.load_averages(result) for case, result in runs.items()}
        peaks = {case: frame["Load average"].max() for case, frame in loads.items()}
        rows = [
            {
                "Background load": f"{case[0]:.0%}",
                "Policy": case[1],
                "Makespan (s)": makespans[case],
                "Published (s)": PUBLISHED_MAKESPANS.get(case),
                "Peak load": peaks[case],
                "Tasks on loaded nodes": result.tasks.node.str.startswith("loaded").sum(),
                "Duplicate runs": result.summary["duplicate_runs"],
            }
            for case, result in runs.items()
        ]
        plain, aware = makespans[0.5, PLAIN], makespans[0.5, AWARE]
        lines += [
            f"Heeding the load changes the makespan from {plain:.1f} s to {aware:.1f} s: "
            f"{aware / plain - 1:+.1%} (published: 222.4 s to 239.2 s, +7.6%).",
            f"The load peaks at {peaks[0.5, PLAIN]:.2f} without context (published: {PUBLISHED_PEAK}), "
            f"and at {peaks[0.5, AWARE]:.2f} with it.",
        ]
        yield Section("Background load", "Fifty tasks on four nodes, two of which also do other work.")
        yield Table("load", "Makespan and load", pd.DataFrame(rows))
        for cores in dict.fromkeys(cores for cores, _ in runs):
            own = pd.concat(
                loads[cores, policy].query("Node == 'loaded-1'").assign(Policy=policy)
                for policy in (PLAIN, AWARE)
            )
            chart = charts.curves(own, "Time (s)", "Load average", "Policy")
            caption = f"Of loaded-1, under {cores:.0%} background load. The limit is 1."
            yield Figure(f"load-{cores * 100:.0f}", f"Load average at {cores:.0%}", caption, chart)
        until = max(result.outcomes.last_time for result in runs.values())
        for (cores, policy), result in runs.items():
            name, title = f"timeline-{cores * 100:.0f}-{policy}", f"{policy} at {cores:.0%} background load"
            yield timeline(Activity(result), name, title, until)

    def _worked(self, lines: list[str], doubts: list[str]) -> Iterator[Part]:
        alone, eager = f"{PLAIN},speculation=false", f"{PLAIN},delay=5"
        experiments = {
            ("A partition", "Two nodes and four tasks of 10 s, without speculation."): {
                "connected": (cases.partition(cut=False), alone, 20, 4),
                "partitioned": (cases.partition(cut=True), alone, 40, 8),
            },
            ("Speculation", "Two tasks take 10 s on n1, and 100 s on n2. A straggler is 5 s old."): {
                "with speculation": (cases.straggler(), eager, 20, 3),
                "without speculation": (cases.straggler(), alone, 100, 2),
            },
        }
        for (title, text), variants in experiments.items():
            results = {
                name: self._run(name.replace(" ", "-"), scenario, policy, doubts)
                for name, (scenario, policy, *_) in variants.items()
            }
            rows = [
                (name, results[name].summary["makespan"], seconds, results[name].summary["runs"], runs)
                for name, (*_, seconds, runs) in variants.items()
            ]
            lines.append(
                "; ".join(
                    f"{name}: {took:.1f} s and {runs} runs" for name, took, _, runs, _ in rows
                ).capitalize()
                + "."
            )
            columns = ["Case", "Makespan (s)", "By the rules (s)", "Runs", "Runs by the rules"]
            yield Section(title, text)
            yield Table(title.split()[-1].lower(), "Makespan and runs", pd.DataFrame(rows, columns=columns))
            until = max(result.outcomes.last_time for result in results.values())
            for name, result in results.items():
                yield timeline(Activity(result), name.replace(" ", "-"), name.capitalize(), until)

    def _storage(self, lines: list[str], doubts: list[str]) -> Iterator[Part]:
        sizes = SIZES[:-1] if self.real and self.quick else SIZES
        repeats = {
            size: 2 if self.quick else REAL_REPEATS.get(size, REPEATS) if self.real else REPEATS
            for size in sizes
        }
        # Many kernels cannot add latency, so real runs go without.
        result = self._run("storage", cases.storage(repeats, latency=not self.real), PLAIN, doubts)
        places = {node: place for place, node in cases.PLACES.items()}
        moves = [
            (places[move["peer"]], move["bytes"] / 1000, f"{kind.capitalize()} (ms)", move["seconds"] * 1000)
            for kind, own in result.outcomes.moves.items()
            for move in own
        ]
        moves.sort(key=lambda move: (list(cases.PLACES).index(move[0]), move[1]))
        frame = pd.DataFrame(moves, columns=["Place", "Size (kB)", "kind", "time"])
        table = frame.pivot_table("time", ["Place", "Size (kB)"], "kind", "median", sort=False).reset_index()
        largest = table[table["Size (kB)"] == sizes[-1] / 1000]
        times = ", ".join(
            f"{place} {ms / 1000:.2f} s"
            for place, ms in zip(largest["Place"], largest["Write (ms)"], strict=True)
        )
        lines.append(f"Writing {sizes[-1] / cases.MB:g} MB: {times}.")
        limits = (
            "The cloud's link has no added latency. All nodes use this machine's disk."
            if self.real
            else f"The cloud is {cases.CLOUD_LATENCY * 1000:g} ms away. "
            "Disks are not modelled: the same node takes no time."
        )
        yield Section("Storage", f"The LAN carries 100 Mbit/s, and the cloud's link 40 Mbit/s. {limits}")
        for column in ("Write (ms)", "Read (ms)"):
            shown = table[table[column] > 0]
            chart = charts.curves(
                shown, "Size (kB)", column, "Place", log_x=True, log_y=True, order=list(cases.PLACES)
            )
            yield Figure(column.split()[0].lower(), f"{column.split()[0]} time", "Medians.", chart)
        yield Table("storage", "Median times", table)

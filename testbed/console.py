"""Results as text for a terminal."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from testbed.calibration import Calibration
from testbed.outcomes import STATUSES
from testbed.result import Result


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in (header, *rows)
    ]
    return "\n".join([lines[0], "-" * len(lines[0]), *lines[1:]])


def format_summaries(summaries: Sequence[dict[str, Any]]) -> str:
    def cell(value: float | None, pattern: str, unit: float = 1) -> str:
        return "-" if value is None else format(value / unit, pattern)

    measured = all("verdict" in summary for summary in summaries)
    extras = [key for key in ("utility", "reward") if all(key in summary for summary in summaries)]
    header = ["policy", "ACT (s)", "makespan (s)", "pulled (MB)", "reuse", *extras, "done"]
    rows = [
        [
            summary["policy"],
            cell(summary["act"], ",.2f"),
            cell(summary["makespan"], ",.2f"),
            cell(summary["bytes_pulled"], ",.1f", 1e6),
            cell(summary["reuse"], ".1%"),
            *(cell(summary[key], ",.3f") for key in extras),
            f"{summary['done']}/{summary['tasks']}",
            summary["verdict" if measured else "model"],
        ]
        for summary in summaries
    ]
    return format_table([*header, "verdict" if measured else "model"], rows)


def format_calibration(calibration: Calibration) -> str:
    costs = {
        "dispatch (ms)": ("dispatch", 1e3),
        "per pull (ms)": ("pull", 1e3),
        "per layer (ms)": ("layer", 1e3),
        "link factor": ("link_factor", 1),
        "unpack (MB/s)": ("unpack_rate", 1e-6),
        "start (ms)": ("start", 1e3),
        "between starts (ms)": ("start_gap", 1e3),
        "overrun (ms)": ("overrun", 1e3),
        "stop (ms)": ("stop", 1e3),
        "CPU speed": ("cpu_speed", 1),
    }
    rows = [
        [label, *(f"{getattr(kind, name) * unit:.4g}" for kind in calibration.kinds.values())]
        for label, (name, unit) in costs.items()
    ]
    doubts = [f"Suspect: {reason}" for reason in calibration.reasons]
    return "\n".join(
        [calibration.stack, "", format_table(["measured", *calibration.kinds], rows), "", *doubts]
    )


def print_result(result: Result, folder: Path) -> None:
    summary = result.summary
    print(f"{summary['scenario']}, seed {summary['seed']}, {summary['clock']}\n")
    print(format_summaries([summary]), end="\n\n")
    for note in result.info["notes"]:
        print(note)
    if others := [f"{summary[status]} {status}" for status in STATUSES[1:] if summary[status]]:
        print(f"Not done: {', '.join(others)}" + (f" ({summary['stopped']})" if summary["stopped"] else ""))
    for reason, count in Counter(result.outcomes.reasons.values()).most_common(3):
        print(f"  {count} × {reason}")
    if (share := summary.get("fixed_cost_share")) is not None:
        scale = ", ".join(f"{name} {factor:g}" for name, factor in summary["scale"].items() if factor != 1)
        print(f"Scale: {scale or 'none'}. Fixed costs were {share:.1%} of the tasks' busy time.")
    for reason in summary.get("reasons", ()):
        print(f"Suspect: {reason}")
    print(f"Result: {folder}")

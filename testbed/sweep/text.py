"""A comparison as text for a terminal."""

import math
from collections import Counter

from testbed.console import format_table
from testbed.sweep.comparison import Comparison


def _spread(mean: float, high: float, sign: str = "") -> str:
    if math.isnan(mean):
        return "-"
    return f"{mean:{sign},.2f}" + ("" if math.isnan(high) else f" ± {high - mean:,.2f}")


def format_comparison(comparison: Comparison, metric: str = "act") -> str:
    """Each policy's mean and its paired difference from the best, then whatever should temper them."""
    info, keys = comparison.info, comparison.keys
    named = [*keys, "policy"]
    gaps = {
        tuple(row[key] for key in named): row for row in comparison.differences(metric).to_dict("records")
    }
    rows = []
    for row in comparison.means(metric).to_dict("records"):
        cells = [row["policy"], *(str(row[key]) for key in keys), _spread(row["mean"], row["high"])]
        gap = gaps.get(tuple(row[key] for key in named))
        if gap is None or not gap["n"]:
            cells += ["best" if row["n"] and gap is None else "-", "", ""]
        else:
            relative = "" if math.isnan(gap["relative"]) else f"{gap['relative']:+.1%}"
            sure = "" if gap["n"] < 2 else "yes" if gap["significant"] else "no"
            cells += [_spread(gap["difference"], gap["high"], "+"), relative, sure]
        rows.append([*cells, str(row["n"])])
    header = ["policy", *keys, metric, "against the best", "relative", "clear", "seeds"]
    title = f"{info['scenario']}, {info['clock']}: means with 95% intervals; differences are paired by seed"
    return "\n".join([title, "", format_table(header, rows), "", *cautions(comparison)])


def cautions(comparison: Comparison) -> list[str]:
    """What a reader must know before trusting the means."""
    rows, found = comparison.rows, []
    for policy, count in Counter(r["policy"] for r in rows if r.get("done") != r.get("tasks")).items():
        found.append(f"{policy} left tasks undone in {count} runs; its times cover only the tasks done.")
    if suspect := sum(row.get("verdict") == "suspect" for row in rows):
        found.append(f"{suspect} of {len(rows)} runs are suspect; runs.csv has the reasons.")
    if failures := comparison.failures:
        found.append(f"{len(failures)} of {len(rows)} runs failed; the same command tries them again.")
        found += [f"  {n} × {error}" for error, n in Counter(r["error"] for r in failures).most_common(3)]
    return found

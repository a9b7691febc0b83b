"""Which policy won a comparison, by how much and how surely, in words."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from testbed.report import text
from testbed.sweep.comparison import Comparison

Row = dict[Any, Any]


@dataclass(frozen=True)
class Contest:
    """The policies' ACT at one point of a sweep."""

    best: str
    means: dict[str, float]
    gaps: list[Row]
    """The others' paired differences from the best, the closest first."""

    @property
    def clear(self) -> bool:
        """Whether the interval against every other policy leaves out zero."""
        return all(gap["low"] > 0 for gap in self.gaps)

    @property
    def tied(self) -> bool:
        return bool(abs(self.gaps[0]["difference"]) <= 1e-9 * self.means[self.best])

    @property
    def lead(self) -> float:
        """How far below the runner-up the best is, as a share of the runner-up."""
        return _lead(self.gaps[0])


def _lead(gap: Row) -> float:
    # `relative` is to the best, so there is none if that takes no time at all.
    return 1.0 if math.isnan(gap["relative"]) else float(gap["relative"] / (1 + gap["relative"]))


def _percent(share: float) -> str:
    return f"{text.number(100 * share, max(0, text.decimals(100 * share) - 1))}%"


def contests(comparison: Comparison) -> list[Contest]:
    """One for each point at which at least two policies have an ACT for the same seed."""
    size, found = len(comparison.policies), []
    means, gaps = comparison.means("act").to_dict("records"), comparison.differences("act").to_dict("records")
    for point in range(len(means) // size):
        if paired := [gap for gap in gaps[point * (size - 1) : (point + 1) * (size - 1)] if gap["n"]]:
            values = {row["policy"]: row["mean"] for row in means[point * size : (point + 1) * size]}
            found.append(
                Contest(paired[0]["baseline"], values, sorted(paired, key=lambda g: g["difference"]))
            )
    return found


def _at_one_point(contest: Contest) -> list[str]:
    best, gap = contest.best, contest.gaps[0]
    second, act = gap["policy"], f"{text.number(contest.means[best])} s"
    if contest.tied:
        return [f"No winner: {best} and {second} have the same average completion time (ACT), {act}."]
    lead = f"average completion time (ACT) is {act}, {_percent(contest.lead)} below that of {second}"
    others = ", ".join(f"{_percent(_lead(far))} below that of {far['policy']}" for far in contest.gaps[1:])
    others = f" The ACT of {best} is also {others}." if others else ""
    if gap["n"] < 2:
        return [f"{best} leads on one seed: its {lead}.", f"One seed gives no interval; run more.{others}"]
    low, high = (text.number(gap[end], text.decimals(gap["difference"])) for end in ("low", "high"))
    sure = (
        f"Paired over {gap['n']} seeds, the gap to {second} is {text.number(gap['difference'])} s "
        f"(95% interval {low} to {high} s)."
    )
    if contest.clear:
        return [f"{best} wins: its {lead}.", sure + others]
    close = ", ".join(near["policy"] for near in contest.gaps if not near["low"] > 0)
    doubt = f"Chance could explain its lead over {close}; more seeds may tell."
    return [f"No clear winner. {best} leads: its {lead}.", f"{sure} {doubt}"]


def _over_points(found: list[Contest], seeds: int) -> list[str]:
    sentences: list[str] = []
    decided = [contest for contest in found if not contest.tied]
    for policy, wins in Counter(contest.best for contest in decided).most_common():
        won = [contest for contest in decided if contest.best == policy]
        least, most = (_percent(end(contest.lead for contest in won)) for end in (min, max))
        what = "the lowest" if sentences else "the lowest average completion time (ACT)"
        sure = f" (clearly at {sum(contest.clear for contest in won) or 'none'})" if seeds > 1 else ""
        sentences.append(
            f"{policy} has {what} at {wins} of {len(found)} settings{sure}, "
            f"{least if least == most else f'{least} to {most}'} below the next best."
        )
    if ties := len(found) - len(decided):
        sentences.append(f"The best policies tie at {ties} of {len(found)} settings.")
    if seeds > 1:
        sentences.append(
            f"A lead is clear when its 95% interval against every other policy, paired over {seeds} seeds, "
            "leaves out zero."
        )
    else:
        sentences.append("One seed gives no interval; run more.")
    return [sentences[0], " ".join(sentences[1:])]


def _alone(comparison: Comparison) -> list[str]:
    """There is nothing to compare with."""
    means = comparison.means("act").dropna(subset="mean")
    if means.empty:
        return ["No run has finished a task, so there is nothing to compare."]
    least, most = text.number(means["mean"].min()), text.number(means["mean"].max())
    act = f"an average completion time (ACT) of {least if least == most else f'{least} to {most}'} s"
    if len(comparison.policies) == 1:
        return [f"{comparison.policies[0]} has {act}."]
    return [f"No two policies finished the same seed, so there is no winner. The runs have {act}."]


def answer(comparison: Comparison) -> list[str]:
    """The headline, then how sure it is."""
    found, rows = contests(comparison), comparison.rows
    if not found:
        paragraphs = _alone(comparison)
    elif len(comparison.means("act")) == len(comparison.policies):
        paragraphs = _at_one_point(found[0])
    else:
        paragraphs = _over_points(found, len(comparison.info["seeds"]))
    winners = {contest.best for contest in found}
    # ACT covers the tasks that are done, so dropping the slow ones lowers it.
    short = [
        row["policy"] for row in rows if row["policy"] in winners and row.get("done") != row.get("tasks")
    ]
    if short:
        paragraphs[0] += (
            f" But {', '.join(dict.fromkeys(short))} left tasks undone, which ACT does not count."
        )
    if any(row.get("verdict") == "suspect" for row in rows):
        paragraphs[0] += " Some runs are suspect."
    return paragraphs

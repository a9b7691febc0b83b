"""Plans a batch: a greedy first plan, then local search over moves, splits and swaps of lots."""

import math
from collections.abc import Callable, Sequence
from random import Random

from controller.policies._layerwise.model import Blocks, Group, Lane, Lot

Plan = list[list[Lot]]
"""Each lane's lots in queue order. A group has at most one lot in a lane."""
Change = tuple[int, list[Lot], int, list[Lot]]
"""Two lanes with their new lots. They may be the same lane."""

TOLERANCE = 0.02
"""The share by which a step may worsen the plan at first, to leave a local optimum. It falls to nothing."""
LOTS_PER_STEP = 40
"""A step on queues longer than this counts as several, so that steps bound the time."""

# The chances of a step's choices. Halving or doubling any of them moved the results by about 2%.
LATEST = 0.25
"""It starts from the lane that ends last."""
REORDER, SPLIT, SWAP = 0.2, 0.2, 0.4
"""It moves a lot within its lane, moves part of one away, or swaps two. The other steps move a whole lot."""
FAMILY = 0.25
"""The lots that share a base with the chosen one go with it."""
BESIDE = 0.4
"""A lot lands beside the one that shares the most with it."""


def first_plan(groups: Sequence[Group], lanes: Sequence[Lane], blocks: Blocks) -> Plan:
    """Gives each group, largest first, to the lane that ends it soonest, split only to keep the balance."""
    works = [len(g.tasks) * lanes[g.nodes[0]].paces[at].span for at, g in enumerate(groups)]
    pulls = [g.image.size / lanes[g.nodes[0]].bandwidth for g in groups]
    even = max(math.fsum(works), math.fsum(pulls)) / len(lanes)
    have, link = [lane.cached for lane in lanes], [lane.link_free for lane in lanes]
    busy = [lane.work for lane in lanes]
    counts: list[dict[int, int]] = [{} for _ in lanes]
    for at in sorted(range(len(groups)), key=lambda at: (len(groups[at].nodes), -works[at] - pulls[at])):
        group, left = groups[at], len(groups[at].tasks)
        pieces = min(left, 1 + int(2 * works[at] / even)) if even else 1
        for piece in range(pieces, 0, -1):
            count, options = left // piece, []
            for node in group.nodes:
                pull = blocks[group.mask & ~have[node]] / lanes[node].bandwidth
                work = count * lanes[node].paces[at].span
                options.append((max(link[node] + pull, busy[node] + work) + pull + work, node, pull, work))
            _, node, pull, work = min(options)
            have[node] |= group.mask
            link[node] += pull
            busy[node] += work
            counts[node][at] = counts[node].get(at, 0) + count
            left -= count
    return [depth_first(list(lots.items()), groups, lane) for lots, lane in zip(counts, lanes, strict=True)]


def depth_first(lots: Sequence[Lot], groups: Sequence[Group], lane: Lane, depth: int = 0) -> list[Lot]:
    """Walks the tree of common bases, at each fork taking first the branch with the most tasks per second."""
    if len(lots) < 2:
        return list(lots)
    branches: dict[str | int, list[Lot]] = {}
    for lot in lots:
        stack = groups[lot[0]].image.stack
        branches.setdefault(stack[depth] if depth < len(stack) else lot[0], []).append(lot)
    walks = [depth_first(branch, groups, lane, depth + 1) for branch in branches.values()]
    if len(walks) > 1:
        walks.sort(key=lambda walk: lane.play(walk)[1] / sum(count for _, count in walk))
    return [lot for walk in walks for lot in walk]


class Search:
    """Threshold accepting on ACT × makespan². With a lower power, ACT gains 2% and makespan loses 3%."""

    def __init__(
        self, plan: Plan, groups: Sequence[Group], lanes: Sequence[Lane], blocks: Blocks, rng: Random
    ) -> None:
        self._plan, self._groups, self._lanes, self._blocks = plan, groups, lanes, blocks
        self._random: Callable[[], float] = rng.random

    def run(self, steps: int) -> Plan:
        plan, lanes, random = self._plan, self._lanes, self._random
        played = [lane.play(lots) for lane, lots in zip(lanes, plan, strict=True)]
        unit = max(last for _, last in played)
        if not unit:
            return plan
        totals, peaks = [total for total, _ in played], [_peak(last / unit) for _, last in played]
        total, peak = math.fsum(totals), math.fsum(peaks)
        score = least = _score(total, peak)
        best, left = list(plan), steps
        while left > 0:
            left -= 1
            one = peaks.index(max(peaks)) if random() < LATEST else self._below(len(plan))
            if (change := self._propose(one)) is None:
                continue
            one, ones, other, others = change
            left -= (len(ones) + len(others)) // LOTS_PER_STEP
            one_total, last = lanes[one].play(ones)
            one_peak = _peak(last / unit)
            other_total, other_peak = one_total, one_peak
            new_total, new_peak = total - totals[one] + one_total, peak - peaks[one] + one_peak
            if other != one:
                other_total, last = lanes[other].play(others)
                other_peak = _peak(last / unit)
                new_total += other_total - totals[other]
                new_peak += other_peak - peaks[other]
            if _score(new_total, new_peak) <= score * (1 + TOLERANCE * random() * left / steps):
                plan[one], totals[one], peaks[one] = ones, one_total, one_peak
                plan[other], totals[other], peaks[other] = others, other_total, other_peak
                total, peak = math.fsum(totals), math.fsum(peaks)
                if (score := _score(total, peak)) < least:
                    least, best = score, list(plan)
        return best

    def _below(self, limit: int) -> int:
        return int(self._random() * limit)

    def _propose(self, one: int) -> Change | None:
        plan, random = self._plan, self._random
        if not (lots := plan[one]):
            return None
        at, kind = self._below(len(lots)), random()
        taken, kept = self._take(lots, at)
        if kind < REORDER:
            place = self._below(len(kept) + 1)
            lots = kept[:place] + taken + kept[place:]
            return (one, lots, one, lots) if kept else None
        group, count = lots[at]
        nodes = self._groups[group].nodes
        if (other := nodes[self._below(len(nodes))]) == one:
            return None
        others = plan[other]
        back: list[Lot] = []
        if kind < REORDER + SPLIT and count > 1:
            part = 1 + int(random() * random() * (count - 1))
            taken, kept = [(group, part)], [*lots[:at], (group, count - part), *lots[at + 1 :]]
        elif kind > 1 - SWAP and others:
            back, others = self._take(others, self._below(len(others)))
        ones, new_others = self._put(back, kept, one), self._put(taken, others, other)
        return None if ones is None or new_others is None else (one, ones, other, new_others)

    def _take(self, lots: list[Lot], at: int) -> tuple[list[Lot], list[Lot]]:
        """One lot, or at times all that share a base with it; and the rest."""
        if self._random() >= FAMILY:
            return [lots[at]], lots[:at] + lots[at + 1 :]
        masks = [self._groups[group].mask for group, _ in lots]
        # Its bytes in common with a lot drawn at random set the depth in the tree; with none, the root.
        base = masks[at] & masks[self._below(len(lots))]
        family: list[Lot] = []
        rest: list[Lot] = []
        for lot, mask in zip(lots, masks, strict=True):
            related = mask & base == base if base else mask & masks[at]
            (family if related else rest).append(lot)
        return family, rest

    def _put(self, taken: list[Lot], lots: list[Lot], node: int) -> list[Lot] | None:
        """The lane's lots with these among them, or None if it cannot run one of them."""
        if not taken:
            return lots
        lane, lots, new = self._lanes[node], list(lots), []
        for group, count in taken:
            if group not in lane.paces:
                return None
            for at, (there, more) in enumerate(lots):
                if there == group:
                    lots[at] = group, count + more
                    break
            else:
                new.append((group, count))
        if new:
            at = self._place(new[0], lots, lane)
            lots[at:at] = new
        return lots

    def _place(self, lot: Lot, lots: Sequence[Lot], lane: Lane) -> int:
        """Beside the lot that shares the most with it, or else where its bytes per task belong."""
        paces, size_of = lane.paces, self._blocks
        mask = paces[lot[0]].mask
        if self._random() < BESIDE:
            shared = [size_of[mask & paces[group].mask] for group, _ in lots]
            if most := max(shared, default=0):
                places = [at for at, size in enumerate(shared) if size == most]
                return [places[0], *(at + 1 for at in places)][self._below(len(places) + 1)]
        have, place, lead, best = lane.cached, 0, 0.0, 0.0
        for at, (group, count) in enumerate(lots, 1):
            there = paces[group].mask
            # What the tasks so far gain by going before the new lot, less what they cost it.
            lead += count * size_of[mask & ~have & ~there] - lot[1] * size_of[there & ~have & ~mask]
            have |= there
            if lead >= best:
                place, best = at, lead
        return place


def _peak(last: float) -> float:
    """The 16th power. Summed over lanes it stands for the makespan, yet rewards easing the second latest."""
    last = min(last, 1e9)
    last *= last
    last *= last
    last *= last
    return last * last


def _score(total: float, peak: float) -> float:
    """The sum of completions × the makespan squared. A difference of peaks may round to below zero."""
    return total * math.sqrt(math.sqrt(math.sqrt(abs(peak))))

"""Two runs, item by item."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isclose
from statistics import fmean

from harness.core.errors import InputError
from harness.core.results import ItemScore, Run
from harness.report.boards import aligned, coarsest_units, main_group, title_of
from harness.runs.asking import unlike_settings
from harness.runs.collection import ambiguous, items_of
from harness.scoring.groups import grouped
from harness.stats.paired import Difference, holm, paired_difference

log = logging.getLogger(__name__)

Pair = tuple[Run, Run]


@dataclass(frozen=True)
class Gap:
    value: str  # of the group, or "overall"
    first: float
    second: float
    difference: Difference
    p_holm: float | None = None


@dataclass(frozen=True)
class Comparison:
    first: Run
    second: Run
    overall: Gap
    group: str | None
    gaps: Sequence[Gap]
    differing: Sequence[tuple[ItemScore, ItemScore]]  # the widest gap first


def pair_up(firsts: Sequence[Run], seconds: Sequence[Run]) -> list[Pair]:
    """For each set of items that both sides were scored on, the runs that were asked most alike."""
    pairs = [(a, b) for a in firsts for b in seconds if a.path.resolve() != b.path.resolve()]
    if not pairs:
        raise InputError("Both names lead to the same run. Name two different runs.")
    if not (matching := [(a, b) for a, b in pairs if items_of(a) == items_of(b)]):
        raise InputError(
            f"These runs scored different items ({_scope(firsts)} against {_scope(seconds)}), so they cannot be "
            "paired. Run both with the same --task, --data, --limit, --seed and --protocol."
        )
    by_items: defaultdict[tuple[str, str], list[Pair]] = defaultdict(list)
    for a, b in matching:
        if a.complete and b.complete and a.n:
            by_items[items_of(a)].append((a, b))
    if not by_items:
        run = next((run for pair in matching for run in pair if not run.complete), None)
        if run:
            raise InputError(f"{run.run_dir} is incomplete. Repeat its `harness eval` command to finish it.")
        raise InputError("These runs scored only control items. Raise --limit.")

    chosen = []
    for candidates in by_items.values():
        fewest = min(len(unlike_settings(*pair)) for pair in candidates)
        closest = [pair for pair in candidates if len(unlike_settings(*pair)) == fewest]
        uses = Counter(run.run_dir for pair in closest for run in pair)
        if max(uses.values()) > 1:
            raise ambiguous([run for pair in closest for run in pair])
        chosen += closest
    used = {run.run_dir for pair in chosen for run in pair}
    if unused := {run.run_dir for pair in matching for run in pair} - used:
        log.info("Left out, as incomplete or asked less alike: %s", ", ".join(sorted(unused)))
    return chosen


def compare_runs(first: Run, second: Run, group: str | None = None) -> Comparison:
    left, right = aligned([first, second])
    units = coarsest_units([left, right])
    place = {item.id: index for index, item in enumerate(left)}

    def gap(value: str, items: Sequence[ItemScore]) -> Gap:
        places = [place[item.id] for item in items]
        a, b = ([side[index].score for index in places] for side in (left, right))
        test = paired_difference(a, b, [units[index] for index in places])
        possible = test.ci and (max(test.ci[0], -1.0), min(test.ci[1], 1.0))
        return Gap(value, fmean(a), fmean(b), replace(test, ci=possible))

    groups = grouped(right) | grouped(left)
    group = main_group([first, second], group)
    gaps = [gap(value, items) for value, items in groups[group].items()] if group else []
    corrected = holm([gap.difference.p for gap in gaps])
    differing = [(a, b) for a, b in zip(left, right, strict=True) if not isclose(a.score, b.score, abs_tol=1e-9)]
    return Comparison(
        first,
        second,
        gap("overall", [item for item in left if not item.control]),
        group,
        [replace(gap, p_holm=p) for gap, p in zip(gaps, corrected, strict=True)],
        sorted(differing, key=lambda pair: -abs(pair[0].score - pair[1].score)),
    )


def _scope(runs: Sequence[Run]) -> str:
    return "; ".join(dict.fromkeys(f"{title_of(run)}, n = {run.n}" for run in runs))

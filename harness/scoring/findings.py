"""What a run shows, in plain sentences. Each claim has passed a test."""

from collections.abc import Iterator, Sequence
from math import hypot
from statistics import NormalDist, fmean

from harness.core.items import MAXIMS, Item
from harness.core.results import Interval, ItemScore, Likeness, Run
from harness.stats.intervals import Z, mean_interval
from harness.stats.paired import ALPHA, paired_difference

TRY_LIKELIHOOD = "--scoring likelihood"
_FAVOURITE = 1.5  # times a label's fair share of the answers
_FICKLE = 0.25  # the share of items with one choice in every order


def findings(run: Run, items: Sequence[Item], shortcuts: Sequence[Run]) -> list[str]:
    scores = [item for item in run.scores if not item.control]
    if run.complete and run.graded and run.graded.correlation is None:
        return ["There is no correlation: the model gives every item the same rate, or there are under ten items."]
    if not (run.complete and run.is_rankable and len({item.unit for item in scores}) > 1):
        return []
    if run.graded:
        return _on_rates(run.graded, run.ci)
    lead = _sign([item.score for item in scores], [item.chance for item in scores], scores)
    verb = {1: "beats", 0: "cannot be told from", -1: "is below"}[lead]
    sentence = f"At {run.accuracy:.1%}, this run {verb} chance ({run.chance:.1%})"
    said = [sentence + (_beside_shortcuts(scores, shortcuts) if lead > 0 else "") + "."]
    if run.context and run.context.ci:
        is_real = run.context.ci[0] > 0.5 or run.context.ci[1] < 0.5
        how = (
            "which could be chance"
            if not is_real
            else "more than chance"
            if run.context.ci[0] > 0.5
            else "less than chance"
        )
        said.append(f"Context moves its odds the right way in {run.context.accuracy:.0%} of the pairs, {how} (50%).")
    if lead <= 0 and (habit := _habit(run)):
        return [*said, habit]
    return [*said, *_weakest_maxim(scores), *_literal_reading(scores, items)]


def _on_rates(graded: Likeness, ci: Interval | None) -> list[str]:
    def side(interval: Interval) -> int:
        return (interval[0] > 0) - (interval[1] < 0)

    order = {1: "rise and fall with", 0: "show no clear relation to", -1: "run against"}[side(ci or (-1, 1))]
    level = {1: "higher than", 0: "not clearly apart from", -1: "lower than"}[side(graded.gap_ci)]
    return [
        f"Its rates {order} people's (r = {graded.correlation:.2f}).",
        f"On average they are {level} people's ({100 * graded.gap:+.0f} points).",
    ]


def _sign(first: Sequence[float], second: Sequence[float], scores: Sequence[ItemScore]) -> int:
    gap = paired_difference(first, second, [item.unit for item in scores])
    return 0 if gap.p is None or gap.p >= ALPHA else 1 if gap.mean > 0 else -1


def _beside_shortcuts(scores: Sequence[ItemScore], shortcuts: Sequence[Run]) -> str:
    by_id = [(other.model, {item.id: item.score for item in other.scores}) for other in shortcuts]
    rivals = [(name, [own[item.id] for item in scores]) for name, own in by_id if all(i.id in own for i in scores)]
    if not rivals:
        return ""
    name, theirs = max(rivals, key=lambda rival: fmean(rival[1]))
    verb = {1: "and", 0: "but not, beyond noise,", -1: "but is below"}[_sign([i.score for i in scores], theirs, scores)]
    return f" {verb} the best shortcut ({name}, {fmean(theirs):.1%})"


def _habit(run: Run) -> str | None:
    """Giving one letter or one word, whatever the item says."""
    if run.scoring not in ("logits", "generate") or not run.labels or run.settings.get("hide"):
        return None
    label, share = max(run.labels.items(), key=lambda entry: entry[1])
    if len(label) == 1 and label.isascii():
        is_fickle = run.same_choice is not None and run.same_choice <= _FICKLE
        if not (share > 0.9 or (is_fickle and share > _FAVOURITE / len(run.labels))):
            return None
        habit = f"It answers by position ({label} in {share:.0%} of the requests), so letters cannot measure it."
    elif share > 0.9:
        habit = f'It answers "{label}" to {share:.0%} of the requests, which hides whatever it may know.'
    else:
        return None
    return f"{habit} Try {TRY_LIKELIHOOD}."


def _weakest_maxim(scores: Sequence[ItemScore]) -> Iterator[str]:
    """Against all other items, allowing for its having been picked as the lowest."""

    def interval(some: Sequence[ItemScore]) -> tuple[float, tuple[float, float]]:
        return mean_interval([item.score for item in some], [item.unit for item in some])

    cells = {m: own for m in MAXIMS if (own := [item for item in scores if m in item.groups.get("maxim", ())])}
    if len(cells) < 2:
        return
    maxim = min(cells, key=lambda name: fmean(item.score for item in cells[name]))
    others = {item.id: item for own in cells.values() for item in own}
    rest = [item for item in others.values() if maxim not in item.groups["maxim"]]
    if rest:
        (ours, (_, high)), (theirs, (low, _)) = interval(cells[maxim]), interval(rest)
        if theirs - ours > hypot(high - ours, theirs - low) * NormalDist().inv_cdf(1 - ALPHA / 2 / len(cells)) / Z:
            yield f"Its weakest maxim is {maxim}: {ours:.1%}, against {theirs:.1%} on the others."


def _literal_reading(scores: Sequence[ItemScore], items: Sequence[Item]) -> Iterator[str]:
    traps = {
        item.id: (option.name, len(item.options))
        for item in items
        for option in item.options
        if option.role == "literal"
    }
    if len(tempted := [item for item in scores if item.id in traps]) < 2:
        return
    literal = [item.chosen.get(traps[item.id][0], 0.0) for item in tempted]
    right = [item.score for item in tempted]
    by_guess = [(1 - item.score) / (traps[item.id][1] - 1) for item in tempted]
    shares = f"it takes the literal reading {fmean(literal):.0%} of the time, and the implied one {fmean(right):.0%}"
    if _sign(literal, right, tempted) > 0:
        yield f"It reads literally: {shares}."
    elif _sign(literal, by_guess, tempted) > 0:
        yield f"Its errors lean towards the literal: {shares}."
    else:
        yield f"It shows no clear leaning to the literal: {shares}."

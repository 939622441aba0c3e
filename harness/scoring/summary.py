"""Records -> per-item scores -> the figures of a run."""

import platform
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from math import exp, fsum
from pathlib import Path
from statistics import pvariance
from typing import Any, get_args

from harness.core.fingerprints import case_fingerprint, item_fingerprint, items_fingerprint
from harness.core.items import Item, Role
from harness.core.records import Record
from harness.core.replies import Status, Usage, added
from harness.core.requests import Job, Likelihoods, Request, Writing
from harness.core.results import MOST_LOST, Estimate, ItemScore, Run
from harness.core.version import VERSION
from harness.data.published import people
from harness.scoring.chance import Chance, balanced_accuracy, offered_by_all
from harness.scoring.groups import grouped, groups_of
from harness.scoring.marking import best_shares, pmi
from harness.scoring.pairs import context_effect
from harness.scoring.probabilities import calibration_table, likeness_table
from harness.scoring.rates import likeness
from harness.stats.intervals import mean_interval

Asked = tuple[Request, Record]
NOT_GRADED = "These explanations have no accuracy until a judge that passes its exam has graded them."
_LIBRARIES = ("torch", "transformers", "tokenizers", "openai", "sklearn")


def mean(values: Iterable[float]) -> float | None:
    values = list(values)
    return fsum(values) / len(values) if values else None


def estimate(
    scores: Sequence[ItemScore], chance: Chance, class_of: Mapping[str, str], published_human: float | None = None
) -> Estimate:
    """`class_of` has each item's class, if the task has classes."""
    if scores and scores[0].rate is not None:
        return likeness(scores)
    if not scores or not scores[0].credits:
        return Estimate(len(scores), None, None)
    accuracy, ci = mean_interval([item.score for item in scores], [item.unit for item in scores])
    humans = [item.human for item in scores if item.human is not None]
    human = mean(humans) if len(humans) == len(scores) else published_human
    level = mean(chance.by_item([item.id for item in scores]))
    units = [item.unit for item in scores]
    others = {rule: mean_interval([item.others[rule] for item in scores], units) for rule in scores[0].others}
    return Estimate(len(scores), accuracy, ci, level, human, balanced_accuracy(scores, class_of), others)


def figures(
    task: str, scores: Sequence[ItemScore], estimated: Callable[..., Estimate], *, beside_people: bool = True
) -> dict[str, Any]:
    """The fields of a Run that follow from its items' scores."""
    published = people(task) if beside_people else None
    humans = published.groups if published else {}
    overall = estimated([s for s in scores if not s.control], published_human=published and published.accuracy)
    groups = {
        group: {
            value: estimated(cell, published_human=humans.get(group, {}).get(value)) for value, cell in cells.items()
        }
        for group, cells in grouped(scores).items()
    }
    return {**vars(overall), "groups": groups, "scores": scores}


def estimator(chance: Chance, items: Sequence[Item], all_items: Sequence[Item]) -> Callable[..., Estimate]:
    golds = {item.id: item.options[item.gold].text for item in items}
    has_classes = offered_by_all(all_items).keys() >= {*golds.values()}
    return partial(estimate, chance=chance, class_of=golds if has_classes else {})


def blank_score(item: Item) -> ItemScore:
    """What there is to say of an item before anyone has answered it."""
    return ItemScore(
        id=item.id,
        credits=(),
        chance=1 / len(item.options),
        gold=item.options[item.gold].name,
        chosen={},
        groups=groups_of(item),
        cluster=item.cluster or item.pair,
        control=item.control,
        human=item.human,
        content=item_fingerprint(item),
        features=item.features,
    )


def credit(request: Request, record: Record) -> float:
    return record.shares[request.order.index(request.item.gold)]


def label_probabilities(record: Record) -> list[float]:
    """Probabilities renormalised over the labels; empty where the reply has none."""
    values = record.logprobs or ()
    if record.bare:
        values = pmi(values, record.bare.logprobs or ())
    if not (known := [value for value in values if value is not None]):
        return []
    best = max(known)
    weights = [0.0 if value is None else exp(value - best) for value in values]
    total = sum(weights)
    return [weight / total for weight in weights]


def score_item(item: Item, asked: Sequence[Asked], chance: float) -> ItemScore:
    if not asked[0][0].labels:
        return replace(blank_score(item), explanation=case_fingerprint(case) if (case := asked[0][1].case) else None)
    if item.is_graded:
        return _rated(item, asked)
    names = [option.name for option in item.options]
    chosen, probabilities = dict.fromkeys(names, 0.0), dict.fromkeys(names, 0.0)
    with_probabilities = 0
    for request, record in asked:
        for index, share in zip(request.order, record.shares, strict=True):
            chosen[names[index]] += share
        if shares := label_probabilities(record):
            with_probabilities += 1
            for index, share in zip(request.order, shares, strict=True):
                probabilities[names[index]] += share
    credits = [credit(*pair) for pair in asked]
    return replace(
        blank_score(item),
        score=fsum(credits) / len(asked),
        credits=credits,
        chance=chance,
        others=_by_other_rules(item, [record for _, record in asked]) if asked[0][0].bare else {},
        chosen={name: share / len(asked) for name, share in chosen.items() if share},
        probabilities={n: round(p / with_probabilities, 6) for n, p in probabilities.items() if with_probabilities},
    )


def _rated(item: Item, asked: Sequence[Asked]) -> ItemScore:
    """The expected value of the model's answer, by its probabilities or else by what it wrote."""
    rates = [
        fsum(share * (item.options[index].value or 0.0) for index, share in zip(request.order, shares, strict=True))
        for request, record in asked
        if any(shares := label_probabilities(record) or record.shares)
    ]
    noise = pvariance(item.ratings) / (len(item.ratings) - 1) if len(item.ratings) > 1 else None
    return replace(blank_score(item), gold="", rate=mean(rates), noise=noise)


def _by_other_rules(item: Item, records: Sequence[Record]) -> dict[str, float]:
    def right(record: Record, lengths: Sequence[int]) -> float:
        values = [value and value / length for value, length in zip(record.logprobs or (), lengths, strict=False)]
        return best_shares(values)[item.gold] if values else 0.0

    rules = {"summed": [1] * len(item.options), "per character": [len(option.text) for option in item.options]}
    return {rule: fsum(right(record, lengths) for record in records) / len(records) for rule, lengths in rules.items()}


def summarise(
    job: Job,
    records: Sequence[Record],
    model: str,
    identity: Mapping[str, Any],
    settings: Mapping[str, Any],
    seconds: Mapping[str, float],
    folder: Path,
    complete: bool,
) -> Run:
    by_item = [list(pairs) for _, pairs in groupby(zip(job.requests, records, strict=True), lambda p: p[0].item.id)]
    # Scoring an item on some of its rotations would bring position bias back in.
    answered = [asked for asked in by_item if not any(r.status == "failed" or r.is_rejection for _, r in asked)]
    if is_graded := job.items[0].is_graded:  # no answer cannot count as wrong, so it is left out
        answered = [asked for asked in answered if any(record.status == "ok" for _, record in asked)]
    items, chance = [asked[0][0].item for asked in answered], Chance.of(job)
    constant = chance.best([item.id for item in items if not item.control])
    scores = [
        score_item(i, asked, chance.credits[constant].get(i.id, 0.0)) for i, asked in zip(items, answered, strict=True)
    ]
    estimated, explains = estimator(chance, items, job.benchmark.items), job.task.explain
    headline = [(s, asked) for s, asked in zip(scores, answered, strict=True) if not (s.control or explains)]
    repeated = [(score, asked) for score, asked in headline if len(asked) > 1 and not is_graded]
    pairs = [pair for _, asked in headline for pair in asked]

    continues = isinstance(job.wants, Likelihoods)
    context, by_context = context_effect([pair for asked in answered for pair in asked])
    graded = [(label_probabilities(record), request.order.index(request.item.gold)) for request, record in pairs]
    answers = {
        item.id: Counter(item.options[at].name for at in item.answers.values()) for item in items if item.answers
    }
    is_model = identity.get("scoring") != "baseline" and not is_graded
    general = [by_context, *([likeness_table(scores, answers), calibration_table(graded)] if is_model else ())]

    published = people(job.task.name)
    notes = list(job.notes)
    if published and published.groups_from_chart and not explains:
        notes.append(f"People: {published.n} of the items; their figures by group are read from the paper's chart.")
    if explains and (cut := sum(record.cut_off and record.status == "ok" for record in records)):
        notes.append(f"{cut} explanations reached the token limit, and are graded as far as they got.")
    statuses = Counter(record.status for record in records)
    unranked = NOT_GRADED if explains else None
    if is_graded and statuses["unparsed"] + statuses["refused"] > MOST_LOST * len(records):
        unranked = f"Over {MOST_LOST:.0%} of the replies gave no answer, so the rates rest on the others alone."
    if is_graded and isinstance(job.wants, Writing) and job.settings.samples == 1:
        notes.append("Each rate rests on single written replies, which lowers the correlation. Add --samples 20.")
    bought = {r.key: r for r in records if r.usage or r.earlier_usage or r.cost is not None}.values()
    costs = [record.cost for record in bought if record.cost is not None]
    usage = added(*(record.all_usage for record in bought))
    notes += _serving_notes(job, records, usage)
    return Run(
        task=job.task.name,
        choice_task=job.task.choice_task,
        model=model,
        scoring=identity.get("scoring", job.wants.scoring),
        run_dir=str(folder),
        complete=complete,
        unranked=unranked,
        **figures(job.task.name, scores, estimated),
        templates={} if is_graded else _by_template(headline, estimated),
        roles=role_shares([asked for _, asked in headline]),
        labels={} if continues and not offered_by_all(job.items) else _labels(pairs),  # or they quote the benchmark
        all_correct=mean(score.all_correct for score, _ in repeated),
        same_choice=mean(_same_choice(asked) for _, asked in repeated),
        label_mass=mean(record.label_mass for _, record in pairs if record.logprobs and not continues),
        requests=len(records),
        counts={status: statuses[status] for status in get_args(Status) if status != "ok"},
        lost=sum(record.status in ("too_long", "truncated") or record.is_rejection for record in records),
        left_out=sum(record.is_rejection for record in records),
        follow_ups=sum(record.follow_up is not None for record in records),
        usage=usage,
        cost=fsum(costs) if costs and len(costs) == len(bought) else None,
        seconds={name: round(value, 3) for name, value in seconds.items()},
        notes=notes,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        source=settings["items"]
        if len(job.items) == len(job.benchmark.items)
        else items_fingerprint(job.benchmark.items),
        wording=", ".join(filter(None, [job.wording, "either case" * ("either_case" in identity)])),
        settings=settings,
        backend=identity,
        parameters=list(
            {str(record.parameters): record.parameters for record in records if record.parameters}.values()
        ),
        versions={"harness": VERSION, "python": platform.python_version()}
        | {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules},
        context=context,
        analyses=[
            *(analysis(scores) for analysis in job.task.analyses if scores and not explains),
            *filter(None, general),
        ],
    )


def _serving_notes(job: Job, records: Sequence[Record], usage: Usage) -> Iterator[str]:
    served = [record for record in records if record.status == "ok" and "model" in (record.parameters or ())]
    providers = Counter(name for record in served if (name := (record.parameters or {}).get("served_by")))
    if len(providers) > 1:
        shares = ", ".join(f"{name} ({count:,})" for name, count in providers.most_common())
        yield f"The replies came from several providers, whose copies of the model may differ: {shares}."
    reasoned = usage.get("reasoning") or any(record.reasoning for record in served)
    if served and job.settings.reasoning_effort not in (None, "none", "minimal") and not reasoned:
        yield "No reply shows any reasoning, so the server may have ignored --reasoning-effort."


def _by_template(
    headline: Sequence[tuple[ItemScore, Sequence[Asked]]], estimated: Callable[[Sequence[ItemScore]], Estimate]
) -> dict[str, Estimate]:
    if not headline or len({request.template for request, _ in headline[0][1]}) == 1:
        return {}
    scores: defaultdict[str, list[ItemScore]] = defaultdict(list)
    for score, asked in headline:
        for template, pairs in groupby(asked, lambda pair: pair[0].template):
            scores[template].append(replace(score, score=mean(credit(*pair) for pair in pairs) or 0.0))
    return {template: estimated(items) for template, items in scores.items()}


def role_shares(by_item: Sequence[Sequence[Asked]]) -> dict[str, float]:
    """Only for tasks with literal options: elsewhere it would repeat the accuracy."""
    if not any(option.role == "literal" for asked in by_item for option in asked[0][0].item.options):
        return {}
    totals = dict.fromkeys(get_args(Role), 0.0)
    for asked in by_item:
        for request, record in asked:
            for index, share in zip(request.order, record.shares, strict=True):
                totals[request.item.options[index].role] += share / len(asked)
    return {role: total / len(by_item) for role, total in totals.items()}


def _labels(pairs: Sequence[Asked]) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for _, record in pairs:
        for label, share in zip(record.labels, record.shares, strict=False):
            totals[label] += share
    return {label: total / len(pairs) for label, total in totals.items()}


def _same_choice(asked: Sequence[Asked]) -> bool:
    choices = {request.order[record.shares.index(1.0)] if 1.0 in record.shares else None for request, record in asked}
    return len(choices) == 1 and None not in choices

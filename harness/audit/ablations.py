"""A model's scores with parts of each item hidden, and whether that costs it anything."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from harness.backends.opening import Model
from harness.core.items import Item
from harness.core.requests import Job
from harness.core.settings import Hidden
from harness.formats.tables import show
from harness.prompts.planning import NothingToHide, plan
from harness.runs.evaluation import Evaluation
from harness.runs.experiment import Condition, Experiment
from harness.scoring.summary import credit
from harness.stats.paired import ALPHA, holm, paired_difference

WHOLE = "model"
_ABLATIONS: dict[str, Hidden] = {"without context": "context", "on options alone": "dialogue"}

Scores = dict[str, dict[str, float]]  # by item id, under the name of each row of the audit


def ablation_scores(job: Job, model: str, notes: list[str]) -> Scores:
    conditions = {WHOLE: Condition(job.task, job.benchmark, job.settings)}
    for name, hidden in _ABLATIONS.items():
        try:
            plan(job.task, job.benchmark, settings := replace(job.settings, hide=hidden), "logits")
        except NothingToHide:
            notes.append(f"The model was not scored {name}: this task's prompts have no such part to take out.")
        else:
            conditions[f"{WHOLE} {name}"] = Condition(job.task, job.benchmark, settings)
    experiment = Experiment(list(conditions.values()), [Model(model, job.settings)])
    notes.append(f"The model is {experiment.names[0]}.")
    scores = [_scores(evaluation, notes) for evaluation in experiment.evaluations()]
    return dict(zip(conditions, scores, strict=experiment.leads))


def gaps(scores: Scores, items: Sequence[Item]) -> Iterator[str]:
    def column(values: Mapping[str, float]) -> list[float]:
        return [values[item.id] for item in items]

    units = [item.unit for item in items]
    tests = {
        name: paired_difference(column(own), column(scores[WHOLE]), units)
        for name, own in scores.items()
        if name != WHOLE
    }
    for (name, gap), p in zip(tests.items(), holm([gap.p for gap in tests.values()]), strict=True):
        if p is not None:
            change = f"The {name} scores {100 * abs(gap.mean):.1f} points {'higher' if gap.mean > 0 else 'lower'}"
            real = "so it does use what was hidden" if gap.mean < 0 else "so what was hidden misleads it"
            verdict = real if p < ALPHA else "which could be noise: nothing shows that it uses what was hidden"
            yield f"{change} (95% CI of the change {show(gap.ci, 'interval')}, p {show(p, 'p')}), {verdict}."


def _scores(evaluation: Evaluation, notes: list[str]) -> dict[str, float]:
    job, records = evaluation.job, evaluation.records()
    if unanswered := sum(record.status != "ok" for record in records):
        how = f" without the {job.settings.hide}" if job.settings.hide else ""
        notes.append(f"{unanswered} of {len(records)} replies{how} were no answer, and count as wrong.")
    credits: defaultdict[str, list[float]] = defaultdict(list)
    for request, record in zip(job.requests, records, strict=True):
        credits[request.item.id].append(credit(request, record))
    return {id: fmean(values) for id, values in credits.items()}

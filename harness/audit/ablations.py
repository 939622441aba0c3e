"""A model's scores with parts of each item taken out."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from harness.backends.opening import Model
from harness.core.items import Item
from harness.core.requests import Job
from harness.prompts.planning import content_fields, plan
from harness.prompts.selection import draw_shots
from harness.runs.evaluation import Evaluation
from harness.runs.experiment import Condition, Experiment
from harness.scoring.summary import credit

WHOLE = "model"


def ablation_scores(job: Job, model: str, notes: list[str]) -> dict[str, dict[str, float]]:
    """Scores by item id, under the name of each row of the audit."""
    conditions = {WHOLE: Condition(job.task, job.benchmark, job.settings)}
    settings = replace(job.settings, limit=None, output=Path(job.settings.output) / "audits")
    pool = job.benchmark.shot_pool or draw_shots(job.benchmark.items, settings.shots, settings.seed)
    for name, items in _ablations(job).items():
        task = replace(job.task, name=f"{job.task.name}-{name.replace(' ', '-')}")
        benchmark = replace(job.benchmark, items=items, shot_pool=pool)
        if _still_shows(job, plan(task, benchmark, settings, "logits")):
            notes.append(f"The model was not scored {name}: this task's prompts have no such part to take out.")
        else:
            conditions[f"{WHOLE} {name}"] = Condition(task, benchmark, settings)
    experiment = Experiment(list(conditions.values()), [Model(model, job.settings)])
    notes.append(f"The model is {experiment.names[0]}.")
    scores = [_scores(evaluation, notes) for evaluation in experiment.evaluations()]
    return dict(zip(conditions, scores, strict=experiment.leads))


def _scores(evaluation: Evaluation, notes: list[str]) -> dict[str, float]:
    job, records = evaluation.job, evaluation.records()
    if unanswered := sum(record.status != "ok" for record in records):
        notes.append(f"{job.task.name}: {unanswered} of {len(records)} replies were no answer, and count as wrong.")
    credits: defaultdict[str, list[float]] = defaultdict(list)
    for request, record in zip(job.requests, records, strict=True):
        credits[request.item.id].append(credit(request, record))
    return {id: fmean(values) for id, values in credits.items()}


def _ablations(job: Job) -> dict[str, list[Item]]:
    blank = dict.fromkeys(content_fields(job.benchmark.items), "")
    return {
        "without context": [replace(item, context="") for item in job.items],
        "on options alone": [
            replace(item, context="", utterance="", speaker="", extra={**item.extra, **blank}) for item in job.items
        ],
    }


def _still_shows(whole: Job, ablated: Job) -> bool:
    """Lengths are compared, since the same shots may come in another order."""
    return [len(request.prompt) for request in whole.requests] == [len(request.prompt) for request in ablated.requests]

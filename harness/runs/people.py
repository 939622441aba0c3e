"""People's answers as a run: those of a survey, and those that come with a task's public data."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, get_args

from harness.core.fingerprints import items_fingerprint
from harness.core.replies import Status
from harness.core.requests import Job
from harness.core.results import PEOPLE, Estimate, ItemScore, Run
from harness.core.settings import Settings
from harness.core.version import VERSION
from harness.data.downloads import DataUnavailable, from_the_cache_only
from harness.data.plugins import all_tasks
from harness.prompts.planning import load_benchmark, plan
from harness.runs.asking import stored_settings
from harness.scoring.chance import Chance
from harness.scoring.people import agreement_table, peoples_score, widened
from harness.scoring.summary import estimator, figures

log = logging.getLogger(__name__)


def peoples_run(job: Job, answers: Mapping[str, Mapping[str, int]], source: Mapping[str, Any], folder: str) -> Run:
    """`answers` has, by item id and then by person, the option that was chosen."""
    items = [replace(item, answers=answers[item.id]) for item in job.items if answers.get(item.id)]
    chance = Chance.among(items, job.benchmark.items)
    constant = chance.credits[chance.best([item.id for item in items if not item.control])]
    scores = [peoples_score(item, constant.get(item.id, 0.0)) for item in items]
    over_items = estimator(chance, items, job.benchmark.items)

    def estimated(some: Sequence[ItemScore], published_human: float | None) -> Estimate:
        return widened(over_items(some), some)

    scored, roles = [item for item in items if not item.control], defaultdict[str, float](float)
    has_literal = any(option.role == "literal" for item in items for option in item.options)
    for item in scored if has_literal else ():
        for place, option in enumerate(item.options):
            roles[option.role] += list(item.answers.values()).count(place) / len(item.answers) / len(scored)
    count = len({person for item in items for person in item.answers})
    notes = [f"{count:,} people answered. The intervals allow for other people as well as other items."]
    notes = notes if count > 1 else ["One person answered, so the intervals say nothing of other people."]
    if len(items) < len(job.items):
        notes.append(f"Nobody has yet answered {len(job.items) - len(items):,} of the {len(job.items):,} items.")
    return Run(
        task=job.task.name,
        model=PEOPLE,
        scoring=PEOPLE,
        run_dir=folder,
        complete=True,
        **figures(job.task.name, scores, estimated),
        templates={},
        roles=dict(roles),
        labels={},
        all_correct=None,
        same_choice=None,
        label_mass=None,
        requests=sum(len(item.answers) for item in items),
        counts={status: 0 for status in get_args(Status) if status != "ok"},
        usage={},
        seconds={},
        notes=[*job.notes, *notes],
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        source=items_fingerprint(job.benchmark.items),
        wording=job.benchmark.wording,
        settings=stored_settings(job),
        backend=source,
        parameters=(),
        versions={"harness": VERSION},
        analyses=[agreement_table(items)],
    )


def public_people(runs: Sequence[Run], *, download: bool) -> Iterator[Run]:
    """For each task and protocol among the runs, unless people stand there already. The answers are their authors'."""
    wanted = {(run.task, run.settings["protocol"]) for run in runs if download or not run.settings.get("limit")}
    wanted -= {(run.task, run.settings["protocol"]) for run in runs if run.scoring == PEOPLE}
    for name, protocol in sorted(wanted):
        if not ((task := all_tasks().get(name)) and task.has_answers):
            continue
        settings = Settings(protocol=protocol)
        try:
            with nullcontext() if download else from_the_cache_only():
                job = plan(task, load_benchmark(task, settings), settings, "logits")
        except DataUnavailable:
            if download:
                raise
            continue
        answers = {item.id: item.answers for item in job.items}
        yield peoples_run(job, answers, {"answers": task.citation}, f"{name}/people-{protocol} (from the task's data)")

"""A model rates a run's explanations. It is one more experiment, so it resumes like any other."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from harness.backends.opening import Model
from harness.core.errors import InputError
from harness.core.fingerprints import templates_fingerprint
from harness.core.items import Benchmark, Item, Task, Template, classes
from harness.core.records import Case, Record
from harness.core.results import Run
from harness.core.settings import Settings
from harness.formats.tables import dollars
from harness.prompts.languages import phrasebook
from harness.rating.ratings import Ratings, cases_of, save_ratings
from harness.rating.rubric import GRADES
from harness.runs.evaluation import Evaluation
from harness.runs.experiment import Condition, Experiment
from harness.runs.store import language_of
from harness.scoring.summary import label_probabilities

log = logging.getLogger(__name__)


def judging(runs: Sequence[Run], model: str, settings: Settings) -> Experiment:
    """A condition for each run, in their order."""
    if model.startswith("baseline:"):
        raise InputError("A baseline cannot read a rubric. Name a language model as the judge.")
    return Experiment([_condition(run, settings) for run in runs], [Model(model, settings)])


def judge(runs: Sequence[Run], experiment: Experiment) -> None:
    for number, evaluation in enumerate(experiment.evaluations()):
        save_ratings(runs[number], _ratings(evaluation))


def _condition(run: Run, settings: Settings) -> Condition:
    language = language_of(run)
    rubric = phrasebook(language).rubric
    # The dimension comes last, so that a local judge reads each case only once.
    templates = [
        Template(key, f"{rubric.case}\n\n{rubric.question.format(name=d.name, scale=d.scale)}", rubric.instruction)
        for key, d in rubric.dimensions.items()
    ]
    benchmark = Benchmark([_item(id, case) for id, case in cases_of(run).items()], templates, language)
    return Condition(Task(name="judges", load=lambda _: benchmark), benchmark, replace(settings, output=run.path))


def _ratings(evaluation: Evaluation) -> Ratings:
    identity = evaluation.identity | {"rubric": templates_fingerprint(evaluation.job.templates)}
    identity |= {"samples": samples} if (samples := evaluation.job.settings.samples) > 1 else {}
    ratings = Ratings(kind="model", rater=evaluation.name, settings=identity)
    records = evaluation.records()
    grades: defaultdict[tuple[str, str], list[float]] = defaultdict(list)  # several with --samples
    for record in records:
        if (grade := _grade(record)) is not None:
            grades[record.item_id, record.template].append(grade)
    for (explanation, dimension), given in grades.items():
        ratings.grades.setdefault(explanation, {})[dimension] = fmean(given)
    if follow_ups := sum(record.follow_up is not None for record in records):
        log.info("%d of %d verdicts needed a follow-up.", follow_ups, len(records))
    if costs := [record.cost for record in records if record.cost is not None]:
        log.info("These verdicts cost %s.", dollars(sum(costs)))
    return ratings


def _item(id: str, case: Case) -> Item:
    extra = {
        "reference": case.reference,
        "explanation": case.explanation.replace("<|", "< |"),  # or it could end the turn in a chat template
        "fence": f"=={id}==",  # a digest of the explanation, which therefore cannot contain it
    }
    # No grade is the right one; the loop's marking of these is not used.
    return Item(id, case.context, case.utterance, classes(GRADES, GRADES[-1]), case.speaker, extra=extra)


def _grade(record: Record) -> float | None:
    """The expected grade if there are probabilities, else the written one. An unreadable verdict is no grade."""
    if probabilities := label_probabilities(record):
        return sum(probability * int(grade) for probability, grade in zip(probabilities, GRADES, strict=True))
    return float(record.prediction) if record.prediction else None

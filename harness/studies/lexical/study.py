"""harness study lexical"""

import logging

import numpy as np

from harness.core.errors import InputError
from harness.core.hashing import digest
from harness.core.items import Item
from harness.core.settings import Settings
from harness.data.plugins import find_task
from harness.features.folds import families
from harness.features.words import is_english
from harness.studies.findings import Findings
from harness.studies.lexical import published, tables
from harness.studies.lexical.experiment import run_condition
from harness.studies.lexical.indices import index_matrix
from harness.studies.lexical.plot import coefficient_plot
from harness.studies.lexical.published import REPLY_ALONE, WITH_QUESTION
from harness.studies.lexical.selection import PAPER_FOLDS, Sample

log = logging.getLogger(__name__)

FEWEST_PER_CLASS = 2 * PAPER_FOLDS


def run(settings: Settings, repeats: int) -> Findings:
    items, notes = _balanced_items(settings)
    yes, units = np.array([item.options[item.gold].kind == "yes" for item in items], dtype=np.intp), families(items)
    if len(set(units)) < PAPER_FOLDS:
        raise InputError(f"{PAPER_FOLDS} folds need {PAPER_FOLDS} different questions or clusters. Add more of them.")
    texts = {
        WITH_QUESTION: [[item.context, item.utterance] for item in items],
        REPLY_ALONE: [[item.utterance] for item in items],
    }
    conditions = []
    for name, turns in texts.items():
        log.info("Selecting features: %s", name)
        sample = Sample(index_matrix(turns), yes, units)
        conditions.append(run_condition(name, sample, published.KEPT[name], settings.seed, repeats))
    with_question, reply_alone = conditions
    notes.append(f"Splits into {PAPER_FOLDS} folds: {repeats}. The indices are open stand-ins for Coh-Metrix's.")
    return Findings(
        [
            tables.ranking_table(with_question, "ranking-with-question"),
            tables.ranking_table(reply_alone, "ranking-reply-alone"),
            tables.coefficient_table(reply_alone),
            tables.fold_table(conditions),
            tables.comparison_table(with_question, reply_alone),
            tables.accuracy_table(conditions, notes),
        ],
        [tables.feature_table(items, conditions)],
        {"coefficients": coefficient_plot(conditions)},
    )


def _balanced_items(settings: Settings) -> tuple[list[Item], list[str]]:
    """Equal classes, as in the paper: its tests take chance to be a half."""
    benchmark = find_task("custom" if settings.data else "george-mamidi").load(settings)
    pool = sorted([*benchmark.items, *benchmark.shot_pool], key=lambda item: digest(settings.seed, item.id))
    yes, no = ([item for item in pool if item.options[item.gold].kind == label] for label in ("yes", "no"))
    if not yes and not no:
        raise InputError("The lexical study needs yes/no items, in a column named implicature. Try `harness audit`.")
    if not is_english(f"{item.context} {item.utterance}" for item in pool):
        raise InputError(
            "The study's word norms are for English text. Otherwise use --task custom --model baseline:lexical."
        )
    size = min(len(yes), len(no)) if settings.data else published.PER_CLASS
    if size < FEWEST_PER_CLASS:
        raise InputError(
            f"The study needs {FEWEST_PER_CLASS} items of each answer, not {len(yes)} yes and {len(no)} no. Add more."
        )
    notes = [*benchmark.notes, f"A seeded, balanced sample of {2 * size:,} of the {len(pool):,} items."]
    if settings.data:
        notes.append("The published figures are for the George-Mamidi items, not for yours.")
    return sorted(yes[:size] + no[:size], key=lambda item: item.id), notes

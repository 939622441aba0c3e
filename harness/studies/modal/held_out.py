"""How well the rules for *must* do on uses that they were not drawn from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.core.items import Item
from harness.features import models
from harness.features.folds import Folds, Indices, families
from harness.features.modal.attributes import ATTRIBUTES, FAMILIES, Use, formal_context
from harness.features.modal.model import by_rules
from harness.features.models import Floats
from harness.studies.scoring import Confusion, Scorer, choices

SENSES = ("epistemic", "deontic")
RULES, NO_SEMANTICS = "rules", "rules, no semantic attributes"


@dataclass(frozen=True)
class HeldOut:
    confusion: Confusion
    coverage: float | None
    covered_accuracy: float | None


def held_out(items: Sequence[Item], uses: Sequence[Use], rows: Indices, seed: int, repeats: int) -> dict[str, HeldOut]:
    """Cross-validate on `rows`. The other modal verbs' uses serve only to count mutual information."""
    labels = np.array([SENSES.index(items[row].options[items[row].gold].kind) for row in rows])
    corpora = np.array([items[row].groups["corpus"] for row in rows])
    units = families([items[row] for row in rows])
    others = np.flatnonzero([use.modal != "must" for use in uses])
    not_semantic = [name not in FAMILIES["semantic"] for name in ATTRIBUTES]
    found: defaultdict[str, Floats] = defaultdict(lambda: np.zeros((repeats, len(rows), len(SENSES))))
    covered = {name: np.zeros((repeats, len(rows)), dtype=bool) for name in (RULES, NO_SEMANTICS)}
    for repeat in range(repeats):
        for split in Folds(units, labels.tolist()).splits(seed, repeat):
            train, test = split
            context = formal_context(uses, np.concatenate([others, rows[train]]))[rows]
            found["majority class"][repeat, test] = models.class_shares(labels[train], len(SENSES))
            for corpus in np.unique(corpora) if len(set(corpora)) > 1 else ():
                shares = models.class_shares(labels[train[corpora[train] == corpus]], len(SENSES))
                found["majority class of its corpus"][repeat, test[corpora[test] == corpus]] = shares
            regression = models.class_probabilities(models.logistic(), context * 1.0, labels, split, len(SENSES))
            found["logistic regression"][repeat, test] = regression
            for name, columns in ((RULES, context), (NO_SEMANTICS, context[:, not_semantic])):
                found[name][repeat, test], covered[name][repeat, test] = by_rules(columns, labels, split, len(SENSES))

    scorer, results = Scorer(units, seed), {}
    for name, probabilities in found.items():
        right, reached = probabilities.argmax(axis=2) == labels, covered.get(name)
        coverage = (None, None) if reached is None else (float(reached.mean()), float(right[reached].mean()))
        results[name] = HeldOut(scorer.confusion(labels, choices(probabilities)), *coverage)
    return results

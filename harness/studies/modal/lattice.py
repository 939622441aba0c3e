"""A drawing of the concept lattice."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from harness.stats.association import Flags
from harness.studies.findings import BLUE, GREY, ORANGE

_SHADES = LinearSegmentedColormap.from_list("senses", [BLUE, "white", ORANGE])


def lattice_drawing(context: Flags, names: Sequence[str], deontic: Flags) -> Figure:
    from concepts import Context

    lattice = Context([str(number) for number in range(len(context))], list(names), context.tolist()).lattice
    concepts = [concept for concept in lattice if concept.extent]
    places = _places(concepts)
    figure = Figure(figsize=(14, 8.5), layout="constrained")
    axes = figure.subplots()
    for concept in concepts:
        for upper in concept.upper_neighbors:
            axes.plot(*zip(places[concept], places[upper], strict=True), color=GREY, linewidth=1, zorder=1)
        uses = deontic[np.array(concept.extent, dtype=int)]
        label = "\n".join([*(concept.intent or ["all uses"]), f"{np.sum(~uses)} | {np.sum(uses)}"])
        unique = uses.all() or not uses.any()
        box = {
            "boxstyle": "round,pad=0.45",
            "facecolor": _SHADES(0.15 + 0.7 * uses.mean()),
            "linewidth": 2.2 if unique else 0.5,
        }
        axes.text(*places[concept], label, ha="center", va="center", fontsize=9, bbox=box)
    axes.set_title("Concept lattice of must. Counts: epistemic | deontic. A thick border marks one sense only.")
    axes.set(xlim=(0, 1))
    axes.margins(y=0.08)
    axes.set_axis_off()
    shades = LinearSegmentedColormap.from_list("shown", _SHADES(np.linspace(0.15, 0.85, 9)))
    figure.colorbar(ScalarMappable(cmap=shades), ax=axes, shrink=0.4, label="share of deontic uses")
    return figure


def _places(concepts: Sequence[Any]) -> dict[Any, tuple[float, float]]:
    """A row for each number of attributes. Within it, each concept goes under the concepts above it."""
    rows = defaultdict(list)
    for concept in concepts:
        rows[len(concept.intent)].append(concept)
    places: dict[Any, tuple[float, float]] = {}
    for depth, row in sorted(rows.items()):
        row.sort(key=lambda concept: fmean([places[upper][0] for upper in concept.upper_neighbors] or [0]))
        places |= {concept: ((place + 0.5) / len(row), -depth) for place, concept in enumerate(row)}
    return places

"""The score that needs no judge: how close an explanation is, in meaning, to each of the item's options."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any

from harness.core.errors import HarnessError, first_line
from harness.core.records import Record
from harness.core.requests import Request
from harness.scoring.marking import mark

log = logging.getLogger(__name__)

EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"


def with_similarities(requests: Sequence[Request], records: Sequence[Record]) -> list[Record]:
    """The records, with a score for each free explanation that has none yet."""
    new = {
        place: (record.text.strip(), record.options)
        for place, record in enumerate(records)
        if not record.labels
        and record.status in ("unparsed", "truncated")
        and record.text
        and any(map(str.isalnum, record.text))
    }
    scored = list(records)
    for place, values in zip(new, closeness(list(new.values())), strict=True):
        scored[place] = mark(requests[place], records[place].key, records[place].outcome(), values)
    return scored


def closeness(explanations: Sequence[tuple[str, Sequence[str]]]) -> list[list[float]]:
    """The cosine between each explanation and each of its options."""
    texts = list(dict.fromkeys(text for explanation, options in explanations for text in (explanation, *options)))
    vectors = dict(zip(texts, _embedder().encode(texts, normalize_embeddings=True), strict=True)) if texts else {}
    return [[float(vectors[text] @ vectors[option]) for option in options] for text, options in explanations]


@cache
def _embedder() -> Any:
    from sentence_transformers import SentenceTransformer

    from harness.backends.local.loading import quiet_transformers

    log.info("Comparing the explanations with the options, using %s.", EMBEDDER)
    try:
        with quiet_transformers():
            # On the CPU, so that it takes no memory from the model and gives the same figures everywhere.
            embedder = SentenceTransformer(EMBEDDER, revision=_REVISION, device="cpu")
    except OSError as error:
        raise HarnessError(
            f"Could not load {EMBEDDER}: {first_line(error)} The explanations are kept; repeat the command online."
        ) from error
    embedder.max_seq_length = 512  # its default of 128 would drop the end of a long explanation
    return embedder

"""request + outcome -> Record. Marking is redone on every run, so a better reader needs no new requests."""

from collections.abc import Sequence

from harness.core.fingerprints import checksum
from harness.core.items import Item
from harness.core.records import Case, Record
from harness.core.replies import Failure, Outcome, Reply, Scores, Status, Text, flat
from harness.core.requests import Request
from harness.scoring.answers import read_answer


def best_shares(scores: Sequence[float | None]) -> list[float]:
    """All of the choice on the highest score, split evenly on a tie."""
    best = max((score for score in scores if score is not None), default=None)
    return [1 / scores.count(best) if score is not None and score == best else 0.0 for score in scores]


def mark(request: Request, key: str, outcome: Outcome, similarities: Sequence[float] | None = None) -> Record:
    """`similarities` says how close a free explanation is to each option."""
    labels, options = request.labels, request.options
    shares = [0.0] * len(options)
    status: Status = "unparsed"
    case = None
    match outcome:
        case Failure():
            status = outcome.status
        case Scores():
            shares = best_shares(outcome.logprobs)
        case Text(text=str(text)) if similarities:
            shares, case = best_shares(similarities), _case(request.item, text)
        case Text():
            label = read_answer(outcome.text or "", labels, options) if labels else None
            shares = [float(label == each) for each in labels] or shares
            status = "truncated" if outcome.cut_off else "unparsed"
    reply = flat(outcome)
    reply.update(status="ok" if any(shares) else status, prompt=outcome.prompt or request.prompt)
    return Record(
        **reply,
        item_id=request.item.id,
        template=request.template,
        labels=labels,
        options=options,
        shares=shares,
        prediction=labels[shares.index(1.0)] if labels and 1.0 in shares else None,
        gold=labels[request.order.index(request.item.gold)] if labels else None,
        similarities=similarities,
        case=case,
        key=key,
        checksum=checksum(key, Reply(**reply), similarities),
    )


def _case(item: Item, explanation: str) -> Case:
    reference = " ".join(filter(None, (item.options[item.gold].text, item.explanation)))
    return Case(item.context, item.speaker, item.utterance, reference, explanation.strip())

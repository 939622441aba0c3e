"""request + outcome -> Record. Marking is redone on every run, so a better reader needs no new requests."""

from collections.abc import Sequence

from harness.core.fingerprints import checksum
from harness.core.items import Item
from harness.core.records import Case, Record
from harness.core.replies import Failure, Outcome, Reply, Scores, Status, Text, flat
from harness.core.requests import Request, Writing
from harness.core.results import FORMAT_VERSION
from harness.scoring.answers import read_answer, read_follow_up


def best_shares(scores: Sequence[float | None]) -> list[float]:
    """All of the choice on the highest score, split evenly on a tie."""
    best = max((score for score in scores if score is not None), default=None)
    return [1 / scores.count(best) if score is not None and score == best else 0.0 for score in scores]


def pmi(logprobs: Sequence[float | None], bare: Sequence[float | None]) -> list[float | None]:
    """How much likelier the dialogue makes each option than the bare question does."""
    return [None if a is None or b is None else a - b for a, b in zip(logprobs, bare, strict=True)]


def mark(request: Request, key: str, outcome: Outcome) -> Record:
    labels, options, reply = request.labels, request.options, flat(outcome)
    shares = [0.0] * len(options)
    status: Status = "unparsed"
    case = None
    match outcome:
        case Scores() if request.bare:
            if request.bare == request.messages:  # asking again would only measure rounding
                reply["bare"] = Reply(logprobs=outcome.logprobs)
            if reply["bare"]:
                shares = best_shares(pmi(outcome.logprobs, reply["bare"].logprobs))
        case Scores():
            shares = best_shares(outcome.logprobs)
        case Text(text=str(text)) if not labels and any(map(str.isalnum, text)):
            case = _case(request.item, text)
        case (Failure() as failure) | Text(follow_up=Failure() as failure):
            status, reply["error"] = failure.status, failure.error
        case Text(cut_off=True) | Text(follow_up=Text(cut_off=True)):
            status = "truncated"  # what it had written so far need not be its answer
        case Text() if labels:
            label = _read(request, outcome)
            shares = [float(label == each) for each in labels]
    reply.update(status="ok" if case or any(shares) else status, prompt=outcome.prompt or request.prompt)
    return Record(
        **reply,
        item_id=request.item.id,
        template=request.template,
        sample=request.sample,
        labels=labels,
        options=options,
        shares=shares,
        prediction=labels[shares.index(1.0)] if labels and 1.0 in shares else None,
        gold=labels[request.order.index(request.item.gold)] if labels else None,
        case=case,
        format_version=FORMAT_VERSION,
        key=key,
        checksum=checksum(key, Reply(**reply)),
    )


def _read(request: Request, reply: Text) -> str | None:
    if isinstance(reply.follow_up, Text):
        return read_follow_up(reply.follow_up.text or "", request.labels, request.options)
    reasoned = isinstance(request.wants, Writing) and request.wants.reasons_first
    return read_answer(reply.text or "", request.labels, request.options, reasoned=reasoned)


def _case(item: Item, explanation: str) -> Case:
    reference = " ".join(filter(None, (item.options[item.gold].text, item.explanation)))
    return Case(item.context, item.speaker, item.utterance, reference, explanation.strip())

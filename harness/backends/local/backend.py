"""The backend for Hugging Face models: one on disk, or one that the caller already holds in memory."""

import gc
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

from harness.backends.local.checkpoint import Checkpoint
from harness.backends.local.encoding import THINK, Encoder, Query
from harness.backends.thinking import split_reasoning
from harness.core.errors import NOT_A_NUMBER, InputError
from harness.core.fingerprints import with_revision
from harness.core.replies import Failure, Outcome, Scores, Text
from harness.core.requests import Job, LabelScores, Message, Request, Show, Wants, Writing
from harness.core.settings import ModelSettings, Scoring

if TYPE_CHECKING:
    from harness.backends.local.engine import Engine

log = logging.getLogger(__name__)

REVISION = 1  # raise it when a fix changes the answers, or stored ones outlive the fix
_WINDOW = 4096  # requests tokenised at a time, which bounds memory
_FIRST_WINDOW = 512  # small, because nothing runs until it is ready
T = TypeVar("T")
U = TypeVar("U")


class LocalBackend:
    """Subclasses say where the model comes from."""

    name: str
    chat_template: str
    encoder_decoder: bool
    tokenizer: Any
    engine: "Engine"

    scoring: Scoring = "logits"
    scorings: tuple[Scoring, ...] = ("logits", "generate")

    def weights(self) -> dict[str, Any]:
        raise NotImplementedError

    def load(self) -> None:
        _ = self.tokenizer, self.engine

    def identity(self, job: Job) -> dict[str, Any]:
        identity = self.weights() | {"chat_template": self._uses_chat(job), "scoring": job.wants.scoring}
        match job.wants:
            case LabelScores(bare):
                identity["bare_labels"] = bare
            case Writing():
                identity |= self._decoding(job, job.wants)
        return with_revision(identity, REVISION)

    def preview(self, job: Job) -> str:
        encoder, messages = self._encoder(job), job.requests[0].messages
        return (encoder.text_to_continue if isinstance(job.wants, Writing) else encoder.text_before_label)(messages)

    def token_limits(self, job: Job) -> Sequence[int]:
        """An explanation is scored as far as it got, so only an answer needs more room."""
        if not isinstance(job.wants, Writing) or job.wants.max_tokens or not job.requests[0].labels:
            return ()
        usual = self._decoding(job, job.wants)["max_tokens"]
        return usual, 4 * usual

    def answer(self, job: Job, requests: Sequence[Request], show: Show) -> Iterator[tuple[int, Outcome]]:
        encoder = self._encoder(job)
        encoder.check_writable([request.prompt for request in requests])
        by_wants: defaultdict[Wants, list[int]] = defaultdict(list)
        # Sorted text keeps shared prefixes together, within a window and from one window to the next.
        for index in sorted(range(len(requests)), key=lambda index: requests[index].prompt):
            by_wants[requests[index].wants].append(index)
        for wants, order in by_wants.items():
            starts = [0, *range(_WINDOW if isinstance(wants, Writing) else _FIRST_WINDOW, len(order), _WINDOW)]
            windows = [order[start:end] for start, end in pairwise([*starts, len(order)])]
            batches = ([requests[index] for index in window] for window in windows)
            for window, answers in zip(windows, self._answer_batches(job, wants, encoder, batches), strict=True):
                for index, reply in answers:
                    yield window[index], reply

    def _answer_batches(
        self, job: Job, wants: Wants, encoder: Encoder, batches: Iterable[Sequence[Request]]
    ) -> Iterator[Iterator[tuple[int, Outcome]]]:
        match wants:
            case Writing():
                return (self._generate(self._decoding(job, wants), encoder, batch) for batch in batches)
            case LabelScores(bare):
                if encoder.chat and self._opens_thinking(encoder, job.requests[0].messages):
                    encoder.skip_thinking()
                return (self._score(*batch) for batch in _one_ahead(partial(_encode, encoder, bare), batches))

    def _score(
        self, texts: Sequence[str], endings: Sequence[Sequence[str]], queries: Sequence[Query]
    ) -> Iterator[tuple[int, Outcome]]:
        fitting = []
        for index, query in enumerate(queries):
            if self._fits(query):
                fitting.append(index)
            else:
                yield index, Failure("too_long", prompt=texts[index])
        for place, logprobs in self.engine.logprobs([queries[index] for index in fitting]):
            index = fitting[place]
            if any(map(math.isnan, logprobs)):
                yield index, Failure("failed", NOT_A_NUMBER, prompt=texts[index])
            else:
                finite = [value if math.isfinite(value) else None for value in logprobs]
                yield index, Scores(finite, endings[index], prompt=texts[index])

    def _generate(
        self, settings: Mapping[str, Any], encoder: Encoder, requests: Sequence[Request]
    ) -> Iterator[tuple[int, Outcome]]:
        from harness.backends.local.generation import generate
        from harness.backends.local.writing import Decoding

        texts = [encoder.text_to_continue(request.messages) for request in requests]
        # A base model never ends its turn: after a blank line it starts inventing the next question.
        decoding = Decoding(**settings, stop_at_blank_line=not (encoder.chat or self.encoder_decoder))
        draws = [repr(request.slot) for request in requests]
        for index, reply in generate(self.engine, self.tokenizer, encoder.encode(texts), decoding, draws):
            if isinstance(reply, Text):
                reasoning, text = split_reasoning(reply.text or "", texts[index])
                reply = replace(reply, text=text, reasoning=reasoning, cut_off=reply.cut_off or text is None)
            yield index, replace(reply, prompt=texts[index])

    def _fits(self, query: Query) -> bool:
        labels = 0 if self.encoder_decoder else max(map(len, query.labels)) - 1
        return self.engine.fits(len(query.context) + labels)

    def _opens_thinking(self, encoder: Encoder, messages: Sequence[Message]) -> bool:
        """Some templates leave it to the model to open its thinking block, so ask the model."""
        if THINK not in self.tokenizer.get_added_vocab():
            return False
        (query,) = encoder.queries([encoder.text_before_label(messages)], [(THINK,)], bare=False)
        return self._fits(query) and next(self.engine.logprobs([query]))[1][0] > math.log(0.5)

    def _encoder(self, job: Job) -> Encoder:
        return Encoder(self.tokenizer, chat=self._uses_chat(job), encoder_decoder=self.encoder_decoder)

    def _decoding(self, job: Job, wants: Writing) -> dict[str, Any]:
        thinks = self._uses_chat(job) and any(word in self.chat_template for word in ("think", "THINK", "analysis"))
        usual = 8192 if thinks else 1024 if wants.reasons_first else 256
        seed = job.settings.seed if wants.temperature else None
        return {"max_tokens": wants.max_tokens or usual, "temperature": wants.temperature, "seed": seed}

    def _uses_chat(self, job: Job) -> bool:
        wanted = job.settings.chat_template
        if wanted == "on" and not self.chat_template:
            raise InputError(f"{self.name} has no chat template. Leave out --chat-template on.")
        return wanted == "on" or (wanted == "auto" and job.benchmark.chat and bool(self.chat_template))


def _encode(
    encoder: Encoder, bare: bool, requests: Sequence[Request]
) -> tuple[list[str], list[tuple[str, ...]], list[Query]]:
    texts = [encoder.text_before_label(request.messages) for request in requests]
    endings = [encoder.continuations(text, r.labels, bare) for text, r in zip(texts, requests, strict=True)]
    return texts, endings, encoder.queries(texts, endings, bare)


def _one_ahead(prepare: Callable[[T], U], inputs: Iterable[T]) -> Iterator[U]:
    """Tokenise the next window on another thread while a GPU works on this one."""
    with ThreadPoolExecutor(1) as pool:
        futures = chain((pool.submit(prepare, value) for value in inputs), [None])
        yield from (future.result() for future, _ in pairwise(futures) if future)


class CheckpointBackend(LocalBackend):
    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.settings = settings
        self.checkpoint = Checkpoint(name)
        self.name, self.chat_template = self.checkpoint.name, self.checkpoint.chat_template
        self.encoder_decoder = bool(self.checkpoint.config.get("is_encoder_decoder"))
        from harness.backends.local import loading

        self.device = loading.choose_device(settings.device)

    @cached_property
    def dtype(self) -> str:
        from harness.backends.local import loading

        return loading.choose_dtype(self.settings.dtype, self.checkpoint, self.device)

    @cached_property
    def tokenizer(self) -> Any:
        from harness.backends.local import loading

        return loading.load_tokenizer(self.checkpoint, self.settings.trust_remote_code)

    @cached_property
    def engine(self) -> "Engine":  # type: ignore[override]
        from harness.backends.local import loading
        from harness.backends.local.engine import Engine

        log.info("Loading %s on %s in %s.", self.name, self.device, self.dtype)
        return Engine(loading.load_model(self.checkpoint, self.device, self.dtype, self.settings.trust_remote_code))

    def unload(self) -> None:
        if vars(self).pop("engine", None):
            gc.collect()  # a model's modules refer to each other

    def weights(self) -> dict[str, Any]:
        return {"weights": self.checkpoint.fingerprint, "dtype": self.dtype, "device": self.device.type}

"""The backend for `--model openai:NAME`."""

from collections.abc import Iterator, Sequence
from typing import Any

from harness.backends.api.endpoint import Endpoint
from harness.backends.api.workers import in_parallel
from harness.core.errors import InputError
from harness.core.fingerprints import with_revision
from harness.core.replies import Outcome
from harness.core.requests import Job, LabelScores, Request, Show, Writing
from harness.core.settings import ModelSettings, Scoring

REVISION = 1  # raise it when a fix changes the answers, or stored ones outlive the fix
# Reasoning counts against the limit, and a reply that is cut off counts as wrong.
DEFAULT_MAX_TOKENS = 4096
_TOP_LOGPROBS = 20
_OUR_FIELDS = {"model", "messages", "prompt", "stream", "n"}


class ApiBackend:
    scoring: Scoring = "generate"
    scorings: tuple[Scoring, ...] = ("logits", "generate")

    def __init__(self, model: str, settings: ModelSettings) -> None:
        if not model:
            raise InputError("Name the model after the colon, as in --model openai:gpt-4o")
        if ours := _OUR_FIELDS & settings.extra_body.keys():
            raise InputError(f"--extra-body cannot set {min(ours)!r}. Leave it out.")
        self.model, self.name, self.settings = model, f"openai:{model}", settings
        self.endpoint = Endpoint(settings)

    def identity(self, job: Job) -> dict[str, Any]:
        parameters = self._parameters(job)
        identity = {
            "endpoint": self.endpoint.identity,
            "scoring": job.wants.scoring,
            "chat_template": _chats(job),
            "parameters": parameters,
            "seed": job.settings.seed if parameters["temperature"] else None,
        }
        return with_revision(identity, REVISION)

    def load(self) -> None:
        _ = self.endpoint.connection

    def preview(self, job: Job) -> str:
        return job.requests[0].prompt

    def answer(self, job: Job, requests: Sequence[Request], show: Show) -> Iterator[tuple[int, Outcome]]:
        from harness.backends.api.session import Session

        session = Session(self.endpoint, self._parameters(job), show, job.settings.max_tokens is None)

        def ask(index: int) -> Outcome:
            request = requests[index]
            labels = request.labels if isinstance(request.wants, LabelScores) else None
            return session.ask(list(request.messages) if _chats(job) else request.prompt, labels)

        return in_parallel(ask, len(requests), session.pace)

    def _parameters(self, job: Job) -> dict[str, Any]:
        parameters: dict[str, Any] = {"model": self.model, "temperature": float(job.settings.temperature or 0)}
        match job.wants:
            case LabelScores():
                top = {"logprobs": True, "top_logprobs": _TOP_LOGPROBS} if _chats(job) else {"logprobs": _TOP_LOGPROBS}
                parameters |= {"max_tokens": 1, **top}
            case Writing(max_tokens):
                # max_tokens comes first because a server that dislikes it says so; some silently ignore the newer name.
                parameters |= {"max_tokens": max_tokens or DEFAULT_MAX_TOKENS}
                parameters |= {} if _chats(job) else {"stop": ["\n\n"]}
        if job.settings.reasoning_effort:
            parameters["reasoning_effort"] = job.settings.reasoning_effort
        return parameters | dict(self.settings.extra_body)


def _chats(job: Job) -> bool:
    return job.settings.chat_template != "off"

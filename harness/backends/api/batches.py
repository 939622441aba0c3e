"""The batch route: OpenAI's Batch API.

A receipt is written before a batch is bought, and kept until its replies are stored. Any later command that needs one
of those replies waits for that batch, so neither Ctrl-C nor a kill buys it twice.
"""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import openai
from filelock import FileLock, Timeout
from openai.types import Batch

from harness.backends.api import session
from harness.backends.api.exchange import Again, Exchange, Service, fatal
from harness.backends.api.faults import Kind, ServerError, parsed
from harness.core.errors import HarnessError, first_line
from harness.core.hashing import short_digest
from harness.core.replies import Failure, Outcome
from harness.core.requests import Show
from harness.formats.files import write_file

log = logging.getLogger(__name__)
T = TypeVar("T")

MOST_REQUESTS, MOST_BYTES = 50_000, 190 * 10**6
FIRST_POLL, LONGEST_POLL = 0.5, 60.0
_MOST_TRIES = 3  # batches that one request may expire or fail in, within one command
_ENDED = ("completed", "failed", "expired", "cancelled")


@dataclass
class Receipt:
    file_id: str
    requests: dict[str, int]  # by id, the place of its parameters below
    parameters: list[dict[str, Any]]
    created: float
    batch_id: str | None = None  # None until the server has confirmed it


class Batches:
    def __init__(self, service: Service, folder: Path, waiting: Mapping[str, Exchange], show: Show) -> None:
        """`waiting` has the requests to answer, under ids that are the same in every command."""
        self.service, self.folder, self.waiting, self.show = service, folder, dict(waiting), show
        self.client, self.headers = service.endpoint.connection
        self.most_requests = MOST_REQUESTS
        self.tries: Counter[str] = Counter()

    def answer(self, buy: bool) -> Iterator[tuple[str, Outcome]]:
        """Collect the batches that earlier commands bought, and with `buy` ask for the rest in new ones."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.folder / ".lock", blocking=False):
                for receipt in map(self._read, sorted(self.folder.glob("*.json"))):
                    if receipt.requests.keys() & self.waiting.keys() and self._was_bought(receipt):
                        yield from self._collect(receipt, is_new=False)
                while buy and self.waiting:
                    yield from self._collect(self._buy(self._upload()), is_new=True)
        except Timeout as error:
            raise HarnessError("Another command is waiting for this model's batch. Wait for it, or stop it.") from error

    def _upload(self) -> Receipt:
        """As many of the waiting requests as one batch and the budget can hold."""
        budget, size, worst = self.service.budget, 0, 0.0
        lines: list[str] = []
        receipt = Receipt("", {}, [], time.time())
        for id, exchange in self.waiting.items():
            line = json.dumps(
                {"custom_id": id, "method": "POST", "url": f"/v1{exchange.path}", "body": exchange.body()}
            )
            least, most = exchange.cost_range(in_batch=True) if budget.cap else (0.0, 0.0)
            size, worst = size + len(line) + 1, worst + most
            if not lines:
                budget.check(least)
            elif len(lines) == self.most_requests or size > MOST_BYTES or not budget.covers(worst):
                break
            lines.append(f"{line}\n")
            if exchange.sent not in receipt.parameters:
                receipt.parameters.append(exchange.sent)
            receipt.requests[id] = receipt.parameters.index(exchange.sent)
        file = ("requests.jsonl", "".join(lines).encode())
        receipt.file_id = self._call(lambda **how: self.client.files.create(file=file, purpose="batch", **how)).id
        self._save(receipt)
        return receipt

    def _buy(self, receipt: Receipt) -> Receipt:
        path = self.waiting[next(iter(receipt.requests))].path
        order = {"input_file_id": receipt.file_id, "endpoint": f"/v1{path}", "completion_window": "24h"}
        attempts = count()

        def buy(**how: Any) -> str:
            """An attempt whose confirmation was lost may have got through."""
            earlier = self._find(receipt, **how) if next(attempts) else None
            return earlier or str(self.client.batches.create(**order, **how).id)

        receipt.batch_id = self._call(buy)
        self._save(receipt)
        return receipt

    def _was_bought(self, receipt: Receipt) -> bool:
        """A command may have died between ordering a batch and hearing its id."""
        receipt.batch_id = receipt.batch_id or self._call(partial(self._find, receipt), receipt)
        self._settle(receipt, [] if receipt.batch_id else list(receipt.requests))
        return receipt.batch_id is not None

    def _find(self, receipt: Receipt, **how: Any) -> str | None:
        for batch in self.client.batches.list(limit=100, **how):
            if batch.input_file_id == receipt.file_id:
                return str(batch.id)
            if 0 < (batch.created_at or 0) < receipt.created - 24 * 3600:  # the list begins with the newest
                break
        return None

    def _collect(self, receipt: Receipt, is_new: bool) -> Iterator[tuple[str, Outcome]]:
        batch = self._wait(receipt)
        ids = [id for id in receipt.requests if id in self.waiting]
        if batch.status == "failed":
            self._settle(receipt, list(receipt.requests))
            self._after_failure(batch, len(ids), is_new)
            return
        lines = {
            line.get("custom_id"): line
            for file in (batch.error_file_id, batch.output_file_id)
            for line in self._lines(file)
        }
        stop = None
        for id in ids:
            exchange = self.waiting[id]
            exchange.sent = receipt.parameters[receipt.requests[id]]
            try:
                result = self._result(exchange, lines.get(id, {}), batch.status)
            except HarnessError as error:  # the other replies are paid for, so they are stored first
                stop = error
                continue
            if isinstance(result, Again) and result.reason:
                self.tries[id] += 1
                # Someone who cancels a batch does not want it bought again behind their back.
                if self.tries[id] == _MOST_TRIES or (batch.status == "cancelled" and is_new):
                    result = Failure("failed", f"No answer from the batch: {result.reason.rstrip('.')}.")
            if not isinstance(result, Again):
                yield id, self.waiting.pop(id).finished(result)
        self._settle(receipt, ids)
        if stop:
            raise stop

    def _wait(self, receipt: Receipt) -> Batch:
        log.info(
            "Waiting for batch %s, of %s requests. You can stop with Ctrl-C, and repeat the command to collect it.",
            *(receipt.batch_id, f"{len(receipt.requests):,}"),
        )
        pause = FIRST_POLL
        while True:
            batch: Batch = self._call(lambda **how: self.client.batches.retrieve(receipt.batch_id, **how), receipt)
            if batch.status in _ENDED:
                return batch
            self.show(f"{batch.status}, {batch.request_counts.completed if batch.request_counts else 0} done")
            time.sleep(pause)
            pause = min(1.3 * pause, LONGEST_POLL)

    def _after_failure(self, batch: Batch, size: int, is_new: bool) -> None:
        """A batch that fails its validation costs nothing."""
        errors = (batch.errors and batch.errors.data) or []
        if any(error.code == "token_limit_exceeded" for error in errors) and size > 1:
            self.most_requests = size // 2
            log.info("That is more than the server queues at once; going on with %d at a time.", self.most_requests)
        elif is_new:
            said = self.service.endpoint.redact(str(errors[0].message) if errors else "no reason given")[:300]
            raise fatal(f"The server rejected the batch ({said}). Mend that, or leave out --batch")

    def _result(self, exchange: Exchange, line: Mapping[str, Any], status: str) -> Outcome | Again:
        response = line.get("response")
        if isinstance(response, dict) and isinstance(code := response.get("status_code"), int):
            return exchange.received(code, response.get("body"), {}, in_batch=True)
        error = ServerError.read(0, line.get("error"), {}, self.service.endpoint.redact)
        return Again(error.message[:300] or f"the batch ended as {status} without it")

    def _lines(self, file_id: str | None) -> list[dict[str, Any]]:
        content = self._call(lambda **how: self.client.files.content(file_id, **how).read()) if file_id else b""
        lines = map(parsed, content.splitlines())
        return [line for line in lines if isinstance(line, dict) and isinstance(line.get("custom_id"), str)]

    def _call(self, call: Callable[..., T], receipt: Receipt | None = None) -> T:
        endpoint = self.service.endpoint
        for tries in count(1):
            try:
                return call(extra_headers=self.headers, timeout=max(endpoint.settings.timeout, 600))
            except openai.APIStatusError as rejection:
                error = ServerError.read(rejection.status_code, parsed(rejection.response.content), {}, endpoint.redact)
                said = "the key was not accepted" if error.kind is Kind.BAD_KEY else str(error)
                passing = error.kind in (Kind.RATE_LIMIT, Kind.PASSING)
            except (openai.APIError, ValueError) as error:
                said, passing = endpoint.redact(first_line(error, None))[:300], True
            if not passing or tries > endpoint.settings.retries:
                break
            time.sleep(session.backoff(tries))
        cure = f"If the batch is gone, delete {self._file(receipt)}" if receipt else "Mend that, or leave out --batch"
        raise fatal(f"The Batch API at {endpoint.host} failed ({said}). {cure}")

    def _file(self, receipt: Receipt) -> Path:
        return self.folder / f"{short_digest(receipt.file_id)}.json"

    def _save(self, receipt: Receipt) -> None:
        write_file(self._file(receipt), msgspec.json.encode(receipt))

    def _settle(self, receipt: Receipt, ids: list[str]) -> None:
        """A receipt may also hold requests of another command, such as one without --limit."""
        for id in ids:
            del receipt.requests[id]
        if receipt.requests:
            self._save(receipt)
        else:
            self._file(receipt).unlink()

    def _read(self, file: Path) -> Receipt:
        try:
            return msgspec.json.decode(file.read_bytes(), type=Receipt)
        except msgspec.DecodeError as error:
            raise fatal(f"{file} is damaged. Cancel its batch if that is still running, delete the file") from error

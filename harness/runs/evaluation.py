"""The one loop: skip what is stored, ask for the rest, append each reply, then summarise."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from harness.backends.opening import backend_errors
from harness.core.errors import HarnessError
from harness.core.fingerprints import request_key
from harness.core.hashing import digest
from harness.core.records import Record
from harness.core.replies import Failure, Outcome, Reply, Scores
from harness.core.requests import Backend, Job, Request, Show
from harness.core.results import Run
from harness.prompts.planning import item_texts
from harness.runs.asking import stored_settings
from harness.runs.store import RunFolder
from harness.runs.tables import run_tables
from harness.scoring.marking import mark
from harness.scoring.similarity import with_similarities
from harness.scoring.summary import summarise

log = logging.getLogger(__name__)


class Evaluation:
    """One job on one backend, and the folder that holds its answers."""

    def __init__(self, job: Job, backend: Backend, name: str) -> None:
        self.job, self.backend, self.name = job, backend, name
        self.seconds = {"load": 0.0, "inference": 0.0}
        self.asked = 0
        self.failure: str | None = None

    # These wait until they are used, because a local model's identity may need its weights.
    @cached_property
    def identity(self) -> dict[str, Any]:
        with backend_errors(self.backend):
            return self.backend.identity(self.job)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return stored_settings(self.job)

    @cached_property
    def keys(self) -> list[str]:
        backend_digest = digest(self.identity)
        return [request_key(backend_digest, request) for request in self.job.requests]

    @cached_property
    def folder(self) -> RunFolder:
        output, task = Path(self.job.settings.output), self.job.task.name
        return RunFolder(output, task, self.name, digest(self.identity), digest(self.settings))

    def run(self) -> Run:
        """Store the run and return it, complete or not."""
        with self.folder.locked():
            earlier = self.folder.earlier_run()
            records = self._collect()
            run = summarise(self.job, records, self.name, self.identity, self.settings, self.seconds, self.folder.path)
            self.folder.save_items(item_texts(self.job))
            if earlier and not self.asked:  # the answers are the earlier run's, and so is their provenance
                self.folder.save_run(
                    replace(run, seconds=earlier.seconds, date=earlier.date, versions=earlier.versions)
                )
            elif run.complete or not (earlier and earlier.complete):
                self.folder.save_run(run)
            self.folder.save_tables(run_tables(run))
        return run

    def records(self) -> list[Record]:
        """Store the answers but no run, for work that a leaderboard must not take for a task. Raises if any failed."""
        with self.folder.locked():
            records = self._collect()
        if self.failure:
            raise HarnessError(self.failure)
        return records

    def _collect(self) -> list[Record]:
        """A record for every request."""
        requests, keys = self.job.requests, self.keys
        stored = self.folder.stored(keys)
        # Requests with the same key share one answer.
        pending = {key: place for place, key in enumerate(keys) if key not in stored}
        if stored:
            log.info("Reusing %d stored answers; %d to ask.", len(stored), len(pending))
        fresh = self._ask(list(pending.values())) if pending else {}

        def record_at(place: int, key: str) -> Record:
            if place in fresh:
                return fresh[place]
            source = stored.get(key) or fresh.get(pending[key])
            if not source:
                return mark(requests[place], key, Failure("failed"))
            # Stored similarities are kept, so that a finished run loads no embedder.
            still_apply = source.similarities and list(source.options) == requests[place].options
            return mark(requests[place], key, source.outcome(), source.similarities if still_apply else None)

        records = with_similarities(requests, [record_at(place, key) for place, key in enumerate(keys)])
        self.folder.rewrite(records)
        if errors := [record.error for record in records if record.status == "failed"]:
            cause = next(filter(None, errors), "The backend did not answer them.")
            self.failure = (
                f"{len(errors)} of {len(records)} requests failed, so the run is incomplete. {cause} "
                "Repeat the command to ask only those again."
            )
        return records

    def _ask(self, places: Sequence[int]) -> dict[int, Record]:
        requests = [self.job.requests[place] for place in places]
        started = time.perf_counter()
        with backend_errors(self.backend):
            self.backend.load()
        loaded = time.perf_counter()
        fresh: dict[int, Record] = {}
        quiet = not log.isEnabledFor(logging.INFO)
        with (
            self.folder.appending() as append,
            tqdm(total=len(places), desc=self.job.task.name, unit="req", smoothing=0, disable=quiet) as bar,
        ):
            for index, outcome in self._outcomes(requests, bar.set_postfix_str):
                fresh[places[index]] = record = mark(requests[index], self.keys[places[index]], outcome)
                append(record)
                bar.update()
        self.asked += len(places)
        self.seconds.update(load=loaded - started, inference=time.perf_counter() - loaded)
        return fresh

    def _outcomes(self, requests: Sequence[Request], show: Show) -> Iterator[tuple[int, Outcome]]:
        with backend_errors(self.backend):
            for index, reply in self.backend.answer(self.job, requests, show):
                outcome = reply.outcome() if isinstance(reply, Reply) else reply
                if not isinstance(outcome, Outcome):
                    raise TypeError(f"answer() must yield (index, harness.Reply), not {type(reply).__name__}")
                if isinstance(outcome, Scores) and len(outcome.logprobs) != len(requests[index].order):
                    raise ValueError(f"{len(outcome.logprobs)} logprobs for {len(requests[index].order)} options")
                yield index, outcome

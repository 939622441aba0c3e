"""A task's items as a page for people. Nothing in it shows which option is right."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from harness.core.errors import InputError
from harness.core.fingerprints import items_fingerprint
from harness.core.hashing import digest, short_digest
from harness.core.items import Item, Task
from harness.core.requests import Job
from harness.core.settings import Settings
from harness.formats.files import write_file
from harness.prompts.filling import fill
from harness.prompts.planning import load_benchmark, plan
from harness.prompts.templates import bundled_templates, lists_options
from harness.rating.pages import ROW_PREFIX, Form, Part, Question, Row, page
from harness.survey.lists import deal

MAX_ITEMS = 10_000
_CHECKS = 2  # in each list
_CHECK_OPTIONS = "2468"  # none of them is its own place


@dataclass(frozen=True)
class Survey:
    job: Job

    @classmethod
    def of(cls, task: Task, settings: Settings) -> "Survey":
        if task.explain:
            raise InputError(f"{task.name} has no options to choose from. People grade it with `harness rate`.")
        job = plan(task, load_benchmark(task, settings), replace(settings, orders=1), "logits")
        if job.items[0].is_graded:
            raise InputError(f"{task.name} is scored against people's rates already, and has no right answers.")
        if len(job.items) > MAX_ITEMS:
            raise InputError(f"A survey may have {MAX_ITEMS:,} items, not {len(job.items):,}. Set --limit.")
        return cls(replace(job, settings=settings))

    @property
    def name(self) -> str:
        """It holds the seed and the limit, so that an import needs neither."""
        settings, limit = self.job.settings, self.job.settings.limit if self.job.is_sample else "all"
        return f"survey-{self.job.task.name}-{items_fingerprint(self.job.items)[:8]}-{limit}-{settings.seed}"

    @property
    def checks(self) -> dict[str, str]:
        """By row id, the answer that each attention check asks for."""
        return {f"check{n}": _CHECK_OPTIONS[int(digest(self.name, n), 16) % 4] for n in range(1, _CHECKS + 1)}

    def write(self, most_per_person: int, folder: Path) -> tuple[Path, list[int]]:
        """Returns the file, and the length of each list."""
        job, book = self.job, self.job.phrasebook
        items = sorted(job.items, key=row_id)  # the task's own order might show which half of a pair is which
        rows = [self._row(item) for item in items]
        for id, wanted in self.checks.items():
            question = Question("answer", list(zip(_CHECK_OPTIONS, _CHECK_OPTIONS, strict=True)))
            rows.append(Row(id, [Part("item", book.page["attention"].format(number=wanted))], [question]))
        place = {item.id: index for index, item in enumerate(items)}
        dealt = deal(job.items, most_per_person, job.settings.seed)
        lists = [sorted([*(place[item.id] for item in own), *range(len(items), len(rows))]) for own in dealt]
        form = Form(self.name, "participant", rows, lists, shuffled=True)
        folder.mkdir(parents=True, exist_ok=True)
        write_file(
            path := folder / f"{self.name}.html",
            page(form, book, book.page["survey_title"], [book.page["survey_welcome"]]),
        )
        return path, list(map(len, dealt))

    def _row(self, item: Item) -> Row:
        """People read what models read, but for the words on how to type a reply."""
        template = self.job.templates[0]
        fields = dict(item.extra, context=item.context, utterance=item.utterance, speaker=item.speaker, options="")
        instruction, question = template.instruction, template.question
        if template.name in bundled_templates():
            instruction = re.sub(r"(?<=[.。।])[^.。।]+[.。।]$", "", instruction)
        if lists_options(template):
            question = question.partition("{options}")[0]
        texts = {"instruction": instruction, "item": question}
        parts = [
            Part(key, fill(text, fields, self.job.phrasebook.speaker).strip(), marked=key == "item")
            for key, text in texts.items()
            if text
        ]
        moving = sorted((o.text for o in item.options if not o.pinned), key=lambda text: option_id(item, text))
        options = [(option_id(item, text), text) for text in (*moving, *(o.text for o in item.options if o.pinned))]
        return Row(row_id(item), parts, [Question("answer", options, rotating=len(moving))])


def row_id(item: Item) -> str:
    return ROW_PREFIX + short_digest(item.id, item.context, item.utterance)


def option_id(item: Item, text: str) -> str:
    return "o" + short_digest(item.context, item.utterance, text)[:8]

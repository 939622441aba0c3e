"""A table and its layout -> items."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import fmean

from harness import (
    MAXIMS,
    Benchmark,
    Doubtful,
    InputError,
    Item,
    Option,
    Phrasebook,
    Role,
    Settings,
    Sheet,
    classes,
    column_key,
    content_id,
    identify_language,
    phrasebook,
    short_digest,
    template_in,
)

from ..swordsman import SUBMAXIM_COLUMNS, flouted_maxims
from .cells import Choices, as_lines, choices_in, folded, is_placeholder, turns, unmarked
from .columns import Layout
from .keys import Key
from .labels import YES_NO, Classes
from .misreadings import check_gold_varies, check_no_text_is_left_out, check_readings
from .problems import BadCell, Misread, listed, numbers
from .ratings import Scale
from .words import Words

log = logging.getLogger("harness.tasks")

_FEW_UNLABELLED = 0.05  # published files leave a few rows without a label
_ROLES: dict[str, Role] = {"correct": "correct", "literal": "literal"}
_RANKS = {"correct": 0, "literal": 1, "distractor": 2}
_FILL_IN = "this cell is empty. Fill it in, or remove the row."


@dataclass(slots=True)
class _Row:
    number: int
    cells: Sequence[str]
    fields: dict[str, str] = field(default_factory=dict)
    context: str = ""
    speaker: str = ""
    utterance: str = ""
    ratings: Sequence[float] = ()
    choices: Choices = field(default=Choices(()))
    options: Sequence[Option] = ()  # the right one first, so that an item is the same in every layout
    in_file_order: Sequence[Option] = ()


class Reader:
    """Reads in passes, since a cell's meaning can depend on its whole column. Each drops the rows it cannot use."""

    def __init__(self, sheet: Sheet, settings: Settings, explain: bool) -> None:
        self.sheet, self.settings, self.explain = sheet, settings, explain
        self.layout = Layout(sheet.header, settings.columns, explain)
        self.group_columns = {name: sheet.keys.index(column_key(name)) for name in settings.group_by}
        self.has_submaxims = "maxim" not in self.layout.columns and SUBMAXIM_COLUMNS.keys() <= set(sheet.header)
        self.unused = [
            index
            for index in self.layout.unused
            if index not in self.group_columns.values() and sheet.header[index] not in SUBMAXIM_COLUMNS
        ]
        self.bad = {number: f"row {number}: {problem}" for number, problem in sheet.ragged.items()}
        self.unlabelled: dict[int, str] = {}
        self.rows = [_Row(number, cells) for number, cells in sheet.rows if number not in self.bad]
        self.notes: list[str] = []

    def benchmark(self) -> Benchmark:
        layout = self.layout
        if layout.clash:
            raise InputError(f"{self.sheet.name}: {layout.clash}")
        if self.settings.labels and layout.kind not in ("keyed", "classes", "graded"):
            raise InputError(f"--labels is for a column of codes, and {layout.name('correct')!r} is taken as readings.")
        check_no_text_is_left_out(self.sheet, layout, self.unused)
        self._each(self._read_texts)
        language = os.fspath(self.settings.language or self._language())
        book = phrasebook(language)
        self._read_options(book)
        items = self._items(Words(book))
        self._account_for_rows(items)
        keys = {row.fields.get("answer") for row in self.rows}
        if (items[0].options[0].kind and not items[0].is_graded) or (layout.kind == "keyed" and len(keys) == 1):
            check_gold_varies(items)
        columns = {name: layout.name(name) for name in sorted(layout.columns, key=layout.columns.__getitem__)}
        if self.unused:
            columns["not used"] = ", ".join(self.sheet.header[index] for index in self.unused)[:300]
        if (prompt := self._prompt(items[0])) == "question" and "question" not in layout.columns:
            items = [replace(item, extra={"question": ""}) for item in items]
        templates = [template_in(book, prompt)]
        return Benchmark(items, templates, language, notes=self.notes, columns=columns)

    def _each(self, step: Callable[[_Row], None]) -> None:
        for row in self.rows:
            try:
                step(row)
            except BadCell as bad:
                column = self.layout.name(bad.field if bad.field in self.layout.columns else "options")
                self.bad[row.number] = f"row {row.number}, column {column!r}: {bad.problem}"
        self.rows = [row for row in self.rows if row.number not in self.bad and row.number not in self.unlabelled]

    def _read_texts(self, row: _Row) -> None:
        columns = self.layout.columns
        for name, indices in columns.items():
            for index in indices:
                # The model never sees an id, so it may be any date or number.
                if isinstance(cell := row.cells[index], Doubtful) and not (cell and name in ("id", "cluster", "pair")):
                    raise BadCell(name, cell.problem)
        row.fields = fields = {name: row.cells[indices[0]] for name, indices in columns.items()}
        cells = (row.cells[index] for index in columns.get("context", ()))
        before = [turn for cell in cells if not is_placeholder(cell) for turn in turns("context", cell)]
        *earlier, (speaker, row.utterance) = turns("utterance", fields.get("utterance", "")) or [("", "")]
        row.context, row.speaker = as_lines([*before, *earlier]), fields.get("speaker") or speaker
        if "question" in fields and not {"context", "utterance"} & fields.keys():
            row.context = fields.pop("question")
        if "utterance" in fields and not (row.utterance or fields.get("question")):
            raise BadCell("utterance", _FILL_IN)
        if not (row.context or row.utterance or fields.get("question")):
            raise BadCell("context" if "context" in columns else "question", _FILL_IN)

    def _language(self) -> str:
        spread = self.rows[:: len(self.rows) // 500 + 1]
        wordy = ("question", *self.layout.readings)
        found = identify_language(
            text for row in spread for text in (row.context, row.utterance, *(row.fields.get(f, "") for f in wordy))
        )
        code, name = found or ("en", "")
        said = f"The items are in {name}, judging by their text." if found else "The items are taken to be in English."
        self.notes.append(f"{said} If not, set --language.")
        return code

    def _read_options(self, book: Phrasebook) -> None:
        if self.layout.kind == "keyed":
            self._read_keyed(book)
        elif self.layout.kind == "graded":
            cells = [row.fields["rating"] for row in self.rows]
            scale = Scale(self.layout.name("rating"), cells, self.settings.labels, book)

            def rate(row: _Row) -> None:
                row.ratings, row.options = scale.read(row.fields["rating"])

            self._each(rate)
        elif self.layout.kind == "classes":
            self._read_classes(book, "implicature" if "implicature" in self.layout.columns else "answer")
        else:
            fields = self.layout.readings
            check_readings(self.layout, {name: [row.fields[name] for row in self.rows[:1000]] for name in fields})
            in_file_order = sorted(fields, key=self.layout.columns.__getitem__)
            self._each(lambda row: self._take_readings(row, fields, in_file_order))

    def _take_readings(self, row: _Row, fields: Sequence[str], in_file_order: Sequence[str]) -> None:
        if not row.fields["correct"]:
            raise BadCell("correct", _FILL_IN)
        options = {
            name: Option(row.fields[name], _ROLES.get(name, "distractor")) for name in fields if row.fields[name]
        }
        self._check_options(row, list(options.items()))
        row.options = tuple(options.values())
        row.in_file_order = [options[name] for name in in_file_order if name in options]

    def _read_keyed(self, book: Phrasebook) -> None:
        indices = self.layout.columns["options"]
        names, parsed = [self.sheet.header[index] for index in indices], cache(choices_in)

        def split(row: _Row) -> None:
            cells = [row.cells[index] for index in indices]
            row.choices = unmarked(cells, names) if cells[1:] else parsed(cells[0])

        def resolve(row: _Row) -> None:
            self._check_options(row, [("options", Option(text)) for text in row.choices.texts if text])
            roles: dict[int, Role] = {key.place("answer", row.fields.get("answer", ""), row.choices): "correct"}
            if row.fields.get("literal"):
                roles.setdefault(key.place("literal", row.fields["literal"], row.choices), "literal")
            texts = enumerate(row.choices.texts)
            row.in_file_order = [Option(text, roles.get(place, "distractor")) for place, text in texts if text]
            row.options = tuple(sorted(row.in_file_order, key=lambda option: _RANKS[option.role]))

        self._each(split)
        name = self.layout.name("answer" if "answer" in self.layout.columns else "options")
        key = Key(name, ((row.fields.get("answer", ""), row.choices) for row in self.rows), self.settings.labels)
        self._each(resolve)
        if all({folded(option.text) for option in row.options} == {*YES_NO} for row in self.rows):
            for row in self.rows:
                row.options = classes({"yes": book.yes, "no": book.no}, folded(row.options[0].text))

    def _read_classes(self, book: Phrasebook, name: str) -> None:
        if not self.rows:
            return
        column, labels = self.layout.name(name), self.settings.labels
        found = Classes(column, (row.fields[name] for row in self.rows), labels, book, is_implicature=name != "answer")
        options = {correct: classes(found.texts, correct) for correct in found.texts}
        problem = f"is not one of the classes ({', '.join(found.texts)[:200]}). Correct it, or name it in --labels."

        def take(row: _Row) -> None:
            if not (cell := row.fields[name]):
                raise BadCell(name, _FILL_IN)
            if cell in found.of:
                row.options = options[found.of[cell]]
            elif name == "implicature" and not labels:
                self.unlabelled[row.number] = f"row {row.number}, column {column!r}: {cell[:40]!r} {problem}"
            else:
                raise BadCell(name, f"{cell[:40]!r} {problem}")

        self._each(take)

    def _check_options(self, row: _Row, options: Sequence[tuple[str, Option]]) -> None:
        seen: dict[str, str] = {}
        for name, option in options:
            if (text := " ".join(option.text.casefold().split())) in seen:
                raise BadCell(name, f"the same option as in {seen[text]}. Make the options differ.")
            if text in MAXIMS and row.fields.get("maxim") == "":
                raise BadCell(name, f"{text!r} is a maxim, so the cells of this row seem to have shifted.")
            seen[text] = name
        if len(options) < (1 if self.explain else 2):
            raise BadCell(options[0][0] if options else "options", "this is the only option. Add another.")

    def _items(self, words: Words) -> list[Item]:
        items: list[Item] = []
        rows_by_id: dict[str, int] = {}
        repeats: Counter[str] = Counter()
        # A context that every item has is part of the task, and does not tie some items together.
        has_one_context = len({row.context for row in self.rows}) == 1

        def build(row: _Row) -> None:
            fields, question = row.fields, row.fields.get("question", "")
            groups = self._groups(row, words)
            if (id := fields.get("id")) is None:
                repeats[id := content_id(row.context, row.utterance + question, row.options)] += 1
                id += f"-{repeats[id]}" if repeats[id] > 1 else ""
            if not id:
                raise BadCell("id", _FILL_IN)
            if rows_by_id.setdefault(id, row.number) != row.number:
                raise BadCell("id", f"{id!r} is also the id of row {rows_by_id[id]}. Make ids unique.")
            pair = None if is_placeholder(fields.get("pair", "")) else f"pair {fields['pair']}"
            if pair and not row.options[0].kind:  # both halves get the same orders
                row.options = sorted(row.options, key=lambda option: option.text)
            cluster = fields.get("cluster") or pair or ""
            cluster = ("" if has_one_context else row.context) if is_placeholder(cluster) else cluster
            items.append(
                Item(
                    str(id),
                    row.context,
                    row.utterance,
                    row.options if row.options[0].kind else words.placed(row.options, row.in_file_order),
                    speaker=row.speaker,
                    groups=groups,
                    cluster=short_digest(str(cluster)) if cluster else None,
                    human=fmean(row.ratings) if row.ratings else None,
                    ratings=row.ratings,
                    pair=pair,
                    order_seed=pair,
                    explanation=fields.get("explanation", ""),
                    extra={"question": question} if "question" in self.layout.columns else {},
                )
            )

        self._each(build)
        if repeated := repeats.total() - len(repeats):
            self.notes.append(f"Rows that repeat an earlier row, and are scored again: {repeated}.")
        return items

    def _groups(self, row: _Row, words: Words) -> dict[str, list[str]]:
        groups = flouted_maxims(dict(zip(self.sheet.header, row.cells, strict=True))) if self.has_submaxims else {}
        if "maxim" in row.fields:
            groups["maxim"] = words.maxims(row.fields["maxim"])
        if row.options[0].kind and not row.ratings:
            groups["label"] = [option.kind for option in row.options if option.role == "correct"]
        return {name: [str(row.cells[index]) or "(empty)"] for name, index in self.group_columns.items()} | groups

    def _account_for_rows(self, items: Sequence[Item]) -> None:
        total, name = len(self.sheet.rows), self.sheet.name
        if len(self.unlabelled) > _FEW_UNLABELLED * total:
            self.bad |= self.unlabelled
        elif left := self.unlabelled:
            self.notes.append(
                f"Rows left out because their implicature is no class: {len(left)} (row {numbers(left)})."
            )
        if len(self.bad) > total / 2 or not items:
            raise Misread(f"{len(self.bad):,} of the {total:,} rows of {name} cannot be used:{listed(self.bad, 20)}")
        if self.bad and not self.settings.skip_bad_rows:
            raise InputError(
                f"{len(self.bad):,} of the {total:,} rows of {name} cannot be used:{listed(self.bad)}\n"
                "Correct them, or add --skip-bad-rows to go on without them."
            )
        if self.bad:
            log.warning("Skipping these rows of %s:%s", name, listed(self.bad))
            self.notes.append(f"Bad rows that were skipped: {len(self.bad)} (row {numbers(self.bad)}).")

    def _prompt(self, item: Item) -> str:
        columns = self.layout.columns
        if self.explain:
            return "explain"
        if "question" in columns or (item.is_graded and len(item.options) > 2):
            return "question"
        if "utterance" not in columns:
            ask = sum(row.context.endswith(("?", "？", ":", "：")) for row in self.rows)
            return "question" if ask > len(self.rows) / 2 else "passage"
        is_yes_no = item.is_graded or tuple(option.kind for option in item.options) == YES_NO
        return "yes-no" if is_yes_no and "context" in columns else "choice"

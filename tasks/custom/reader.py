"""A user's table -> items."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from harness import (
    MAXIMS,
    Benchmark,
    InputError,
    Item,
    Option,
    Role,
    Settings,
    Sheet,
    classes,
    column_key,
    content_id,
    load_template,
    missing_columns,
    read_table,
    short_digest,
    unknown,
)

from ..swordsman import SUBMAXIM_COLUMNS, flouted_maxims

log = logging.getLogger("harness.tasks")

FIELDS = (
    "context",
    "utterance",
    "implicature",
    "correct",
    "literal",
    "id",
    "speaker",
    "maxim",
    "explanation",
    "cluster",
)
_DISTRACTOR = re.compile(r"distract[oe]r\d*")
# The headers of the George-Mamidi CSV and the SwordsmanImp workbook.
_OTHER_HEADERS = {
    "contextutterance": "context",
    "responseutterance": "utterance",
    "dialogue": "context",
    "character": "speaker",
    "sentencewithimplicature": "utterance",
    "impliedmeaning": "correct",
    "literalmeaning": "literal",
    "maxims": "maxim",
}
_MAXIM_NAMES = {name: name for name in (*MAXIMS, "none")} | {
    **dict.fromkeys(("量", "数量", "适量"), "quantity"),
    **dict.fromkeys(("质", "质量", "真实"), "quality"),
    **dict.fromkeys(("relation", "关系", "关联", "相关"), "relevance"),
    **dict.fromkeys(("方式",), "manner"),
    **dict.fromkeys(("无", "na", "n/a", "-"), "none"),
}
_SEVERAL = re.compile(r"\s*(?:[,;|、，；+&\n]|(?<!\bn)/|\band\b|和)\s*")
# The label may be followed by a reason, but "No idea" and "yes or no" are not labels.
_THEN = r"(?:$|\s*[.,;:!。(—–-]|\s*\n|\s(?:but|because|i|he|she|it|we|you|they)\b)"
_ANSWERS = {
    "yes": re.compile(rf"(?:yes|是的?|对){_THEN}|(?:y|true|1)$"),
    "no": re.compile(rf"(?:no|否|不是?){_THEN}|(?:n|false|0)$"),
}
_YES_NO_WORDS = {"en": {"yes": "yes", "no": "no"}, "zh": {"yes": "是", "no": "否"}}


def load_custom(settings: Settings, *, explain: bool = False) -> Benchmark:
    if settings.data is None:
        raise InputError("Name your table with --data PATH.")
    if settings.language not in (None, *_YES_NO_WORDS):
        raise unknown("--language", str(settings.language), _YES_NO_WORDS)
    for field in settings.columns:
        if field not in FIELDS and not _DISTRACTOR.fullmatch(field):
            raise unknown("name in --columns:", field, (*FIELDS, "distractor1"))
    sheet = read_table(
        str(settings.data),
        lambda header: _lacking(header, settings),
        cure="Rename them, or map them as in --columns context=Question,utterance=Reply",
    )
    return _Reader(sheet, settings).benchmark(explain)


def _fields(header: Sequence[str], mapping: Mapping[str, str]) -> list[str | None]:
    """The field that each column supplies. A mapped name wins over our own, and ours over another benchmark's."""
    mapped = {column_key(theirs): ours for ours, theirs in mapping.items()}
    keys = [column_key(name) for name in header]

    def field(key: str) -> str | None:
        if key in mapped:
            return mapped[key]
        if key in FIELDS or _DISTRACTOR.fullmatch(key):
            return None if key in mapping else key
        other = _OTHER_HEADERS.get(key)
        return None if other in mapping or other in keys else other

    return [field(key) for key in keys]


def _lacking(header: Sequence[str], settings: Settings) -> list[str]:
    fields = _fields(header, settings.columns)
    lacking = [repr(name) for name in missing_columns((*settings.columns.values(), *settings.group_by), header)]
    lacking += [name for name in ("context", "utterance") if name not in fields and name not in settings.columns]
    return lacking + ([] if {"implicature", "correct"} & {*fields} else ["the answer (implicature, or correct)"])


class _Reader:
    def __init__(self, sheet: Sheet, settings: Settings) -> None:
        self.sheet = sheet
        self.columns: dict[str, int] = {}
        for index, field in enumerate(_fields(sheet.header, settings.columns)):
            if field and self.columns.setdefault(field, index) != index:
                raise InputError(f"{sheet.name} has two columns for {field}. Rename or remove {sheet.header[index]!r}.")
        self.yes_no = "correct" not in self.columns or "implicature" in settings.columns
        self.group_columns = {name: sheet.keys.index(column_key(name)) for name in settings.group_by}
        self.marks_submaxims = "maxim" not in self.columns and SUBMAXIM_COLUMNS.keys() <= set(sheet.header)
        distractors = sorted(filter(_DISTRACTOR.fullmatch, self.columns), key=lambda field: (len(field), field))
        self.roles: dict[str, Role] = {"correct": "correct", "literal": "literal"}
        self.roles |= dict.fromkeys(distractors, "distractor")
        self.language = settings.language or self._language()

    def benchmark(self, explain: bool) -> Benchmark:
        if explain and self.yes_no:
            raise InputError(f"To judge explanations, {self.sheet.name} needs the columns correct and literal.")
        items, unlabelled = [], []
        rows_by_id: dict[str, int] = {}
        repeats: Counter[str] = Counter()
        for number, cells in self.sheet.rows:
            row = {field: cells[index] for field, index in self.columns.items()}
            for field in ("context", "utterance", "implicature" if self.yes_no else "correct", "id"):
                if row.get(field) == "":
                    raise self._error(number, field, "this cell is empty. Fill it in, or remove the row.")
            options = self._yes_or_no(row["implicature"]) if self.yes_no else self._options(number, row)
            if not options:
                unlabelled.append(number)
                continue
            id = row.get("id") or content_id(row["context"], row["utterance"], options)
            if "id" not in row:
                repeats[id] += 1
                id += f"-{repeats[id]}" if repeats[id] > 1 else ""
            if rows_by_id.setdefault(id, number) != number:
                raise self._error(number, "id", f"{id!r} is also the id of row {rows_by_id[id]}. Make ids unique.")
            items.append(
                Item(
                    id,
                    row["context"],
                    row["utterance"],
                    options,
                    speaker=row.get("speaker", ""),
                    groups=self._groups(number, row, cells, options),
                    cluster=short_digest(row.get("cluster") or row["context"]),
                    explanation=row.get("explanation", ""),
                )
            )
        if not items:
            raise self._error(unlabelled[0], "implicature", "no row says yes or no. For readings, name it `correct`.")
        self._log_unused()
        templates = [load_template(f"yes-no-{self.language}")] if self.yes_no else []
        return Benchmark(items, templates, self.language, notes=_notes(unlabelled, repeats))

    def _error(self, number: int, field: str, problem: str) -> InputError:
        return self.sheet.error(number, self.columns[field], problem)

    def _language(self) -> str:
        text = "".join(cells[self.columns[f]][:200] for _, cells in self.sheet.rows for f in ("context", "utterance"))
        # A Chinese character carries about as much as three letters.
        return "zh" if 3 * len(re.sub("[^\u4e00-\u9fff]+", "", text)) > len(re.sub("[^A-Za-z]+", "", text)) else "en"

    def _yes_or_no(self, cell: str) -> tuple[Option, ...]:
        text = unicodedata.normalize("NFKC", cell).casefold().strip("\"'“”")
        answer = next((name for name, pattern in _ANSWERS.items() if pattern.match(text)), None)
        return classes(_YES_NO_WORDS[self.language], answer) if answer else ()

    def _options(self, number: int, row: Mapping[str, str]) -> tuple[Option, ...]:
        given = [field for field in self.roles if row.get(field)]
        seen: dict[str, str] = {}
        for field in given:
            if (first := seen.setdefault(" ".join(row[field].casefold().split()), field)) != field:
                raise self._error(number, field, f"the same option as in {first}. Make the options differ.")
        if len(given) < 2:
            raise self._error(number, "correct", "this is the only option. Add one under literal or distractor1.")
        return tuple(Option(row[field], self.roles[field]) for field in given)

    def _groups(
        self, number: int, row: Mapping[str, str], cells: Sequence[str], options: Sequence[Option]
    ) -> dict[str, list[str]]:
        groups = flouted_maxims(dict(zip(self.sheet.header, cells, strict=True))) if self.marks_submaxims else {}
        if "maxim" in row:
            names = filter(None, _SEVERAL.split(row["maxim"].casefold()))
            groups["maxim"] = [self._maxim(number, name) for name in names] or ["none"]
        if self.yes_no:
            groups["label"] = [option.kind for option in options if option.role == "correct"]
        return {name: [cells[index] or "(empty)"] for name, index in self.group_columns.items()} | groups

    def _maxim(self, number: int, name: str) -> str:
        bare = re.sub(r"^(the )?maxim of |^违反了?| maxim$|的?[准原]则$|[.。]$", "", name)
        if bare not in _MAXIM_NAMES:
            cure = f"Use {', '.join(MAXIMS)} or none; for other labels, rename the column and use --group-by."
            raise self._error(number, "maxim", f"{name[:40]!r} is not a maxim. {cure}")
        return _MAXIM_NAMES[bare]

    def _log_unused(self) -> None:
        ignored = self.roles if self.yes_no else ["implicature"]
        used = {index for field, index in self.columns.items() if field not in ignored} | {*self.group_columns.values()}
        unused = [
            name for i, name in enumerate(self.sheet.header) if name and i not in used and name not in SUBMAXIM_COLUMNS
        ]
        if unused:
            log.info("Columns of %s that are not used: %s.", self.sheet.name, ", ".join(unused)[:300])


def _notes(unlabelled: Sequence[int], repeats: Counter[str]) -> list[str]:
    notes = []
    if unlabelled:
        rows = ", ".join(map(str, unlabelled[:10])) + (", ..." if len(unlabelled) > 10 else "")
        notes.append(f"Rows left out because their implicature is neither yes nor no: {len(unlabelled)} (row {rows}).")
    if repeated := repeats.total() - len(repeats):
        notes.append(f"Rows that repeat an earlier row, and are scored again: {repeated}.")
    return notes

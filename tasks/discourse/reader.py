"""DISRPT .rels files and PDTB 2.0's pdtb2.csv -> pairs of arguments with their top-level sense."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness import (
    Benchmark,
    InputError,
    Item,
    Sheet,
    classes,
    column_key,
    missing_columns,
    read_table,
    read_text,
    short_digest,
    table_in,
)

Row = Mapping[str, str]

RELATIONS = {
    "comparison": "Comparison: they contrast, or one holds in spite of the other",
    "contingency": "Contingency: one is a cause, result, purpose or condition of the other",
    "expansion": "Expansion: one adds to, restates or gives details of the other",
    "temporal": "Temporal: one happens before, after or during the other",
}
ATTRIBUTIONS = {
    "relation_attribution": "attributionrawtext",
    "arg1_attribution": "arg1attributionrawtext",
    "arg2_attribution": "arg2attributionrawtext",
}
# DISRPT's own labels, for corpora in frameworks other than PDTB's.
_SHARED_LABELS = {
    **dict.fromkeys(("contrast", "concession"), "comparison"),
    **dict.fromkeys(("causal", "condition", "explanation", "purpose"), "contingency"),
    **dict.fromkeys(("alternation", "conjunction", "elaboration", "mode", "reformulation"), "expansion"),
    "temporal": "temporal",
}
_OTHER_TYPES = ("explicit", "altlex", "altlexc", "entrel", "norel", "hypophora")
_RELS_COLUMNS = ("doc", "unit1_txt", "unit2_txt", "dir", "orig_label")
_PDTB_COLUMNS = ("Relation", "Section", "FileNumber", "ConnHeadSemClass1", "Arg1_RawText", "Arg2_RawText")
_TRAINING_SECTIONS, _TEST_SECTIONS = range(2, 21), range(21, 23)
_CURE = "Give a DISRPT .rels file, or PDTB 2.0 as pdtb2.csv."


def read_relations(source: str) -> Benchmark:
    path = Path(source).expanduser()
    if path.suffix.lower() == ".rels" and path.is_file():
        return read_rels(path.name, read_text(path))
    sheet = read_table(source, _lacking, _CURE)
    return _from_pdtb(sheet) if "connheadsemclass1" in sheet.keys else _from_rels(sheet)


def read_rels(name: str, text: str) -> Benchmark:
    def unquoted(cell: str) -> str:
        """The format has no quoting, but a spreadsheet quotes the cells that hold a quotation mark, or every cell."""
        by_spreadsheet = ('""' in cell or text.startswith('"doc"')) and re.fullmatch(r'"(?:[^"]|"")*"', cell)
        return cell[1:-1].replace('""', '"') if by_spreadsheet else cell

    rows = ([*map(unquoted, line.split("\t"))] for line in re.split(r"\r\n?|\n", text))
    return _from_rels(table_in(name, rows, _lacking, _CURE))


def _lacking(header: Sequence[str]) -> list[str]:
    return min((missing_columns(names, header) for names in (_RELS_COLUMNS, _PDTB_COLUMNS)), key=len)


def _error(sheet: Sheet, number: int, key: str, problem: str) -> InputError:
    return sheet.error(number, sheet.keys.index(key), problem)


def _need(sheet: Sheet, number: int, row: Row, *keys: str) -> None:
    if empty := next((key for key in keys if not row[key]), None):
        raise _error(sheet, number, empty, "this cell is empty. Fill it in, or remove the row.")


def _top_sense(label: str) -> str | None:
    sense = re.split(r"[.;]", label.casefold())[0].strip()
    return sense if sense in RELATIONS else None


def _from_rels(sheet: Sheet) -> Benchmark:
    rows = list(sheet.rows_by_key())
    typed = any(column_key(row.get("reltype", "")) in ("implicit", "explicit") for _, row in rows)
    items, counts = [], Counter[str]()
    for number, row in rows:
        if typed and (kind := column_key(row["reltype"])) != "implicit":
            counts["Rows left out because their rel_type is unknown"] += kind not in _OTHER_TYPES
            continue
        _need(sheet, number, row, "doc", "unit1txt", "unit2txt", "origlabel")
        if row["dir"] not in ("1<2", "1>2"):
            raise _error(sheet, number, "dir", f"{row['dir'][:20]!r} is not a direction. Write 1<2 or 1>2.")
        arguments = [row.get(f"u{unit}raw") or row[f"unit{unit}txt"] for unit in "12"]
        sense = _top_sense(row["origlabel"]) or _SHARED_LABELS.get(row.get("label", "").casefold())
        if any(re.fullmatch(r"[_\s<*>]+", text) for text in arguments):
            counts["Rows left out because their text is masked"] += 1
        elif not sense:
            counts["Rows left out because their label is none of the four relations"] += 1
        else:
            counts["Rows whose relation is mapped from DISRPT's label"] += not _top_sense(row["origlabel"])
            items.append(_item(row["doc"], arguments if row["dir"] == "1<2" else arguments[::-1], sense, {}))
    notes = [f"{what}: {count:,}." for what, count in counts.items() if count]
    if not items:
        raise InputError(" ".join([f"{sheet.name} has no implicit relation to score.", *notes, "Use another file."]))
    if not typed:
        notes.append("This file does not say which relations are implicit, so some may show their connective.")
    return Benchmark(_numbered(items), notes=notes)


def _from_pdtb(sheet: Sheet) -> Benchmark:
    training, test = [], []
    for number, row in sheet.rows_by_key():
        if (kind := column_key(row["relation"])) in _OTHER_TYPES:
            continue
        if kind != "implicit":
            raise _error(sheet, number, "relation", "write Implicit, Explicit, AltLex, EntRel or NoRel.")
        _need(sheet, number, row, "arg1rawtext", "arg2rawtext")
        if not (sense := _top_sense(row["connheadsemclass1"])):
            raise _error(
                sheet, number, "connheadsemclass1", f"write a sense that starts with one of {', '.join(RELATIONS)}."
            )
        section, file = (_whole_number(sheet, number, row, key) for key in ("section", "filenumber"))
        item = _item(f"wsj_{section:02}{file:02}", [row["arg1rawtext"], row["arg2rawtext"]], sense, row)
        if section in _TRAINING_SECTIONS:
            training.append(item)
        elif section in _TEST_SECTIONS:
            test.append(item)
    if not (training and test):
        raise InputError(f"{sheet.name} needs implicit relations in sections 2-20 and 21-22. Use the whole corpus.")
    note = (
        f"PDTB's standard split: sections 21-22 are scored, and the {len(training):,} items of 2-20 are for training."
    )
    return Benchmark(_numbered(test), shot_pool=_numbered(training), notes=[note])


def _whole_number(sheet: Sheet, number: int, row: Row, key: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,4})(?:[.,]0+)?", row[key])):
        raise _error(sheet, number, key, f"{row[key][:20]!r} is not a whole number. Correct it.")
    return int(match[1])


def _item(document: str, arguments: Sequence[str], sense: str, row: Row) -> Item:
    first, second = (" ".join(text.replace("<*>", "...").split()) for text in arguments)
    extra = {name: row.get(key, "") for name, key in ATTRIBUTIONS.items()}
    return Item(
        short_digest(document, first, second), first, second, classes(RELATIONS, sense), cluster=document, extra=extra
    )


def _numbered(items: Sequence[Item]) -> list[Item]:
    """A pair of arguments may be listed once for each of its senses."""
    seen: Counter[str] = Counter()
    numbered = []
    for item in items:
        seen[item.id] += 1
        numbered.append(replace(item, id=f"{item.id}-{seen[item.id]}") if seen[item.id] > 1 else item)
    return numbered

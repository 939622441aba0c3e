"""A blind sample of explanations for people to rate, as a web page and as a spreadsheet."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from itertools import zip_longest
from pathlib import Path

from harness.core.errors import InputError
from harness.core.hashing import digest, short_digest
from harness.core.phrasebook import Phrasebook, Rubric
from harness.core.records import Case
from harness.core.results import Run
from harness.formats.files import write_file
from harness.formats.tables import printable
from harness.prompts.languages import phrasebook
from harness.rating.pages import ROW_PREFIX, Form, Part, Question, Row, page
from harness.rating.readings import cases_of
from harness.rating.rubric import DIMENSIONS, GRADES
from harness.runs.store import language_of
from harness.scoring.groups import grouped


def sample(runs: Sequence[Run], size: int, seed: int) -> dict[str, Case]:
    """Every run's explanation of the same `size` items, which take the maxims in turn. Shuffled, by row id."""
    cases = [cases_of(run) for run in runs]
    if len({run.task for run in runs}) > 1:
        raise InputError("These runs are of different tasks. Make one form for each task.")
    explained = [{item.id: item.explanation for item in run.scores if item.explanation} for run in runs]
    shared = [item for item in runs[0].scores if all(item.id in ids for ids in explained)]
    if not shared:
        raise InputError("These runs share no explained item. Run them with the same --limit and --seed.")
    shared.sort(key=lambda item: digest(seed, item.id))
    queues = [[item.id for item in items] for items in grouped(shared).get("maxim", {}).values()]
    # An item with several maxims stands in several queues, and is taken at its first turn.
    in_turn = [id for turn in zip_longest(*queues) for id in turn if id] + [item.id for item in shared]
    chosen = list(dict.fromkeys(in_turn))[:size]
    rows = {ids[id]: texts[ids[id]] for ids, texts in zip(explained, cases, strict=True) for id in chosen}
    return {ROW_PREFIX + key: rows[key] for key in sorted(rows, key=lambda key: digest(seed, key))}


def write_forms(runs: Sequence[Run], size: int, seed: int, folder: Path) -> list[Path]:
    cases, book = sample(runs, size, seed), phrasebook(language_of(runs[0]))
    name = f"rate-{short_digest(list(cases))[:8]}"
    form = Form(name, "rater", [_row(id, case, book) for id, case in cases.items()], [list(range(len(cases)))])
    scales = [f"{dimension.name}: {dimension.scale}" for dimension in book.rubric.dimensions.values()]
    folder.mkdir(parents=True, exist_ok=True)
    web, sheet = folder / f"{name}.html", folder / f"{name}.xlsx"
    write_file(web, page(form, book, book.page["rating_title"], [book.page["rating_welcome"], *scales]))
    if not sheet.exists():  # it may already hold someone's ratings
        write_file(sheet, _sheet(cases, book.rubric))
    return [web, sheet]


def _row(id: str, case: Case, book: Phrasebook) -> Row:
    line = f"{case.speaker}: {case.utterance}" if case.speaker else case.utterance
    texts = {"situation": case.context, "line": line, "reference": case.reference, "explanation": case.explanation}
    parts = [Part(key, text, book.page[key], marked=key == "explanation") for key, text in texts.items() if text]
    grades, dimensions = list(zip(GRADES, GRADES, strict=True)), book.rubric.dimensions
    return Row(id, parts, [Question(key, grades, dimensions[key].name, dimensions[key].scale) for key in DIMENSIONS])


def _sheet(rows: Mapping[str, Case], rubric: Rubric) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet, guide = book.worksheets[0], book.create_sheet("rubric")
    sheet.title, sheet.freeze_panes = "ratings", "A2"
    sheet.append(["id", *(field.name for field in fields(Case)), *DIMENSIONS, "rater"])
    for id, case in rows.items():
        sheet.append([id, *map(printable, astuple(case))])
    for row in sheet.iter_rows(max_col=6):
        for cell in row:
            cell.data_type, cell.alignment = "s", Alignment(wrap_text=True, vertical="top")  # never a formula
    for letter, width, cell in zip("ABCDEFGHIJ", (15, 50, 12, 28, 34, 50, 14, 8, 9, 14), sheet[1], strict=True):
        sheet.column_dimensions[letter].width, cell.font = width, Font(bold=True)
    scale = DataValidation(type="whole", formula1="1", formula2="5", showErrorMessage=True, error="Enter 1 to 5.")
    scale.add(f"G2:I{len(rows) + 1}")
    sheet.add_data_validation(scale)
    guide.append([rubric.instruction])
    for key, dimension in rubric.dimensions.items():
        guide.append([f"{key}: {dimension.scale}"])
    guide.append(["Write your name once in the rater column."])
    book.save(content := io.BytesIO())
    return content.getvalue()

"""Signs that a file has been misread, though every row of it could be scored."""

import re
from collections.abc import Callable, Mapping, Sequence

from harness import Item, Sheet, column_key

from .cells import folded, is_a_list, is_placeholder
from .columns import ABSENT, TEXTS, Layout
from .problems import Misread

_ENOUGH_TO_VARY = 5  # items
_REMARKS = re.compile("comment|note|remark|source|rationale|reason|explanation|category|subject|topic|type|url")
_YES_OR_NO = re.compile(r"(?:yes|no|true|false|[01])\.?")


def is_prose(sheet: Sheet, index: int) -> bool:
    cells = [cells[index] for _, cells in sheet.rows[:200] if not is_placeholder(cells[index])]
    is_wordy = _mostly(cells, lambda cell: " " in cell or (len(cell) > 4 and not cell.isascii()))
    return is_wordy and len(set(cells)) > len(cells) / 10 and not _REMARKS.search(sheet.keys[index])


def check_no_text_is_left_out(sheet: Sheet, layout: Layout, unused: Sequence[int]) -> None:
    """Context or utterance may be absent, but not merely go by a name that we do not know."""
    if len({*TEXTS} & (layout.columns.keys() | layout.mapping.keys())) > 1:
        return
    if prose := [sheet.header[index] for index in unused if is_prose(sheet, index)]:
        field = "utterance" if "context" in layout.columns else "context"
        raise Misread(
            f"{sheet.name} has no column named {field}, and the text in {', '.join(map(repr, prose))} would not be "
            f"shown. If that is right, add --columns {field}={ABSENT}."
        )


def check_readings(layout: Layout, cells: Mapping[str, Sequence[str]]) -> None:
    """`cells` has some values of each field that should hold a reading."""
    names = set(map(column_key, layout.header)) - {""}
    signs: dict[str, Callable[[str], object]] = {
        "single letters": lambda cell: re.fullmatch(r"\(?[a-z][).]?", folded(cell)),
        "names of columns": lambda cell: column_key(cell) in names,
        "lists of options": is_a_list,
    }
    if layout.kind == "reference":
        signs["yes and no"] = lambda cell: _YES_OR_NO.fullmatch(folded(cell))
    # Numbers are readings where the other options are numbers too.
    if not all(_mostly(values, lambda cell: re.search(r"\d", cell)) for values in cells.values()) or len(cells) == 1:
        signs["bare numbers"] = lambda cell: re.fullmatch(r"\d\d?", cell)
    for field, values in cells.items():
        for sign, test in signs.items():
            if _mostly([cell for cell in values if cell], test):
                raise Misread(f"{layout.name(field)!r} was taken for the text of a reading, but it holds {sign}.")


def check_gold_varies(items: Sequence[Item]) -> None:
    golds = {item.options[item.gold].text for item in items}
    if len(items[0].options) == 1:
        raise Misread(f"The only class is {golds.pop()[:40]!r}. Name the others with --labels.")
    if len(items) >= _ENOUGH_TO_VARY and len(golds) == 1:
        raise Misread(f"The right answer is {golds.pop()[:40]!r} in every row, so saying that alone would score 100%.")


def _mostly(cells: Sequence[str], test: Callable[[str], object]) -> bool:
    return sum(bool(test(cell)) for cell in cells) > len(cells) / 2

"""Cards games in Lamm and Eric's annotation format, one table a game -> items."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import Benchmark, InputError, Item, Sheet, column_key, missing_columns, read_table

from .game import ANY_RANK, COMMAND, HAND, INFORMATION, RANKS, SUITS, Card, State, cards_item

MAX_CHARACTERS = 500_000_000
_ANNOTATIONS = ("P1_HAND", "P2_HAND", "P1_KNOW", "P2_KNOW", "P1_NEED", "P2_NEED", "POINTER")
_TRANSCRIPT = ("agent", "time", "action", "contents")  # found by name, or else as the four columns before P1_HAND
_CARD = re.compile(rf"({'|'.join((*RANKS, ANY_RANK))})([{''.join(SUITS)}])")
_NOTHING = ("", "NONE", "NULL")


def read_games(source: str) -> Benchmark:
    path = Path(source).expanduser()
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.is_file() and not file.name.startswith((".", "~$")))
    if not files or not path.exists():
        raise InputError(f"There is no game at {source}. Give --data a CSV file, or a folder with one for each game.")
    items: list[Item] = []
    characters = 0
    for file in files:
        sheet = read_table(str(file), _lacking, "It needs a header row; see docs/study-commands.md.")
        for item in _items(sheet, file.stem, alone=len(files) == 1):
            items.append(item)
            if (characters := characters + len(item.context)) > MAX_CHARACTERS:  # every item repeats the chat before it
                raise InputError(f"{path.name} is over the limit of {MAX_CHARACTERS:,} characters of chat. Split it.")
    if not items:
        raise InputError(f"No row of {path.name} has a POINTER. Fill it in on each statement of where a card lies.")
    alone = "This is a single game, so its items are split and counted one by one, which flatters scores and intervals."
    return Benchmark(items, notes=[alone] if len(files) == 1 else [])


def _lacking(header: Sequence[str]) -> list[str]:
    keys = [column_key(name) for name in header]
    by_place = "p1hand" in keys and keys.index("p1hand") >= len(_TRANSCRIPT)
    return missing_columns(_ANNOTATIONS if by_place else (*_ANNOTATIONS, *_TRANSCRIPT), header)


def _items(sheet: Sheet, game: str, alone: bool) -> Iterator[Item]:
    keys = sheet.keys
    columns = {name: keys.index(column_key(name)) for name in _ANNOTATIONS}
    start = columns["P1_HAND"] - len(_TRANSCRIPT)
    columns |= {name: keys.index(name) if name in keys else start + n for n, name in enumerate(_TRANSCRIPT)}
    chat: list[tuple[int, str]] = []
    for number, cells in sheet.rows:
        row = _Row(sheet, columns, number, cells)
        if message := row.message():
            chat.append(message)
            if reading := row.reading():
                yield cards_item(f"{game}-{len(chat)}", None if alone else game, chat, row.state(), reading)


@dataclass(frozen=True)
class _Row:
    sheet: Sheet
    columns: Mapping[str, int]
    number: int
    cells: Sequence[str]

    def message(self) -> tuple[int, str] | None:
        if self._cell("action").upper() == "CHAT_MESSAGE_PREFIX" and self._cell("contents"):
            return self._speaker(), " ".join(self._cell("contents").split())
        if self._cell("POINTER"):
            raise self._error("POINTER", "this row is not a chat message. Move the pointer to the statement.")
        return None

    def reading(self) -> str | None:
        if not (pointer := self._cell("POINTER").upper()):
            return None
        if pointer in _NOTHING:
            return INFORMATION
        if not (match := re.fullmatch(r"P([12])\s*(?::\s*\d+)?", pointer)):
            raise self._error("POINTER", f"{pointer[:30]!r} does not say who acted. Write P1:720, P2:720 or NONE.")
        return INFORMATION if int(match[1]) == self._speaker() else COMMAND

    def state(self) -> State:
        speaker = self._speaker()
        own, other = f"P{speaker}", f"P{3 - speaker}"
        if not (known := self._entries(f"{own}_KNOW")):
            raise self._error(
                f"{own}_KNOW", "the speaker's first entry must be the card meant. Add one, as EXISTS(5H)."
            )
        needs = {player: self._cards(f"{player}_NEED") for player in (own, other)}
        return State(
            self._card(f"{own}_KNOW", known[0]),
            self._hand(f"{own}_HAND"),
            self._hand(f"{other}_HAND"),
            # The format has no column for the agreed suit: a need for any card of a suit is its only trace.
            [card.suit for cards in needs.values() for card in cards if card.rank == ANY_RANK],
            needs[other],
        )

    def _speaker(self) -> int:
        if not (match := re.fullmatch(r"(?:player|p)\s*([12])", self._cell("agent").casefold())):
            raise self._error("agent", f"{self._cell('agent')[:30]!r} is not a player. Write Player 1 or Player 2.")
        return int(match[1])

    def _hand(self, column: str) -> list[Card]:
        if len(hand := self._cards(column)) > HAND:
            raise self._error(column, f"a player holds {HAND} cards at most. Remove the others.")
        return hand

    def _cards(self, column: str) -> list[Card]:
        return [self._card(column, entry) for entry in self._entries(column)]

    def _entries(self, column: str) -> list[str]:
        entries = ("".join(entry.split()) for entry in self._cell(column).upper().split(";"))
        return [entry for entry in entries if entry not in _NOTHING]

    def _card(self, column: str, entry: str) -> Card:
        wrapped = re.fullmatch(r"(?:EXISTS|NEED)\(([^,()]*)(?:,.*)?\)", entry)
        if not (match := _CARD.fullmatch(wrapped[1] if wrapped else entry)):
            raise self._error(
                column, f"{entry[:30]!r} is not a card. Write 10H, EXISTS(5H) or NEED(XH), with ; between."
            )
        return Card(match[1], match[2])

    def _cell(self, column: str) -> str:
        return self.cells[self.columns[column]]

    def _error(self, column: str, problem: str) -> InputError:
        return self.sheet.error(self.number, self.columns[column], problem)

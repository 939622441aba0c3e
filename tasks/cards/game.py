"""The Cards game: the state when a player says where a card lies, its two features, and the item it makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness import Item, ItemScore, classes

RANKS = ("A", "2", "3", "4", "5", "6", "7", "8", "9", "10", "J", "Q", "K")
SUITS = {"C": "clubs", "D": "diamonds", "H": "hearts", "S": "spades"}
ANY_RANK = "X"
RUN, HAND = 6, 3
COMMAND, INFORMATION = "command", "information"
READINGS = {COMMAND: "Asking the other player to go and get that card", INFORMATION: "Only passing on information"}
FEATURES = ("Explicit Goal", "Full Hands")
# Their values, and the ending that keeps the ids of a game's four versions apart.
CELLS = {(True, True): "both", (True, False): "goal", (False, True): "hands", (False, False): "neither"}


class Card(NamedTuple):
    rank: str
    suit: str

    def __str__(self) -> str:
        return self.rank + self.suit


@dataclass(frozen=True)
class State:
    card: Card  # the one whose place is stated
    speaker_hand: Sequence[Card] = ()
    addressee_hand: Sequence[Card] = ()
    agreed_suits: Sequence[str] = ()
    addressee_needs: Sequence[Card] = ()

    @property
    def explicit_goal(self) -> bool:
        return self.card.suit in self.agreed_suits or self.card in self.addressee_needs

    @property
    def full_hands(self) -> bool:
        return is_half_a_run(self.speaker_hand, self.card.suit) and not is_half_a_run(
            self.addressee_hand, self.card.suit
        )


def run_from(start: int, suit: str) -> list[Card]:
    """Runs wrap from king to ace."""
    return [Card(RANKS[(start + step) % len(RANKS)], suit) for step in range(RUN)]


def is_half_a_run(hand: Sequence[Card], suit: str) -> bool:
    return len({*hand}) == HAND and any({*hand} <= {*run_from(start, suit)} for start in range(len(RANKS)))


def cell_of(item: Item | ItemScore) -> tuple[bool, ...]:
    return tuple(bool(item.features[name]) for name in FEATURES)


def cards_item(id: str, game: str | None, chat: Sequence[tuple[int, str]], state: State, reading: str | None) -> Item:
    """`chat` has each message's player and text, and ends with the statement. Without a reading it is a control."""
    *earlier, (speaker, statement) = chat
    hands = {speaker: state.speaker_hand, 3 - speaker: state.addressee_hand}
    lines = [f"Player {player}: {text}" for player, text in earlier]
    held = (f"Player {player} holds {', '.join(map(str, hands[player])) or 'no known card'}" for player in (1, 2))
    cell = state.explicit_goal, state.full_hands
    return Item(
        id=f"{id}-{CELLS[cell]}",
        context="\n".join([*lines, f"({'; '.join(held)}.)"]),
        speaker=f"Player {speaker}",
        utterance=statement,
        options=classes(READINGS, reading or INFORMATION),
        groups={"label": reading} if reading else {},  # a control in a group would be given an accuracy
        cluster=game,
        extra={"chat": "\n".join(text for _, text in chat)},
        control=reading is None,
        order_seed=game,
        features=dict(zip(FEATURES, map(float, cell), strict=True)),
    )

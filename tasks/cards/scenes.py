"""Seeded Cards scenes. Each game comes in four versions that cross the two features. The chat is model-written."""

import random
from collections.abc import Iterator, Sequence

from harness import Item

from .game import CELLS, COMMAND, HAND, INFORMATION, RANKS, SUITS, Card, State, cards_item, run_from

NOTE = (
    "These scenes are generated from model-written chat and labelled by rule: a command with both features, "
    "information with neither. Scenes with one feature have no label and no accuracy. This is not a replication."
)

_OPENINGS = (
    ("hi", "hey there"), ("hello, ready?", "yep, let's go"), ("first time playing this", "same here, we'll manage"),
    ("can you see me?", "no, only walls"), ("hey partner", "hi! this maze is huge"), ("good luck to us", "ha, thanks"),
)  # fmt: skip
_ASIDES = (
    "these walls keep getting in my way", "sorry, my connection is slow", "how many moves do you have left?",
    "I just hit a dead end", "brb, one sec", "I'll sweep this side", "still looking around",
)  # fmt: skip
_PROPOSALS = (
    "shall we go for {}?", "let's collect {}", "I think {} are our best bet", "how about a run in {}", "{} then?",
)  # fmt: skip
_PUT_OFF = (
    "let's not pick a suit yet", "shall we explore before we choose a suit?", "too early to settle on a suit, I think",
)  # fmt: skip
_CONSENT = ("ok", "sounds good", "agreed", "sure, works for me", "yes, let's do that", "fine by me")
_ASKS = ("anything you're after?", "what should I look out for?", "are you missing a card?")
_NEEDS = ("I need {}", "I'm looking for {}", "{} is the one I want", "I could really use {}")
_HOLDS = ("I have {}", "I'm holding {}", "picked up {} so far", "my hand is {}", "got {} here", "I'm carrying {}")
_STATEMENTS = (
    "{card} is {place}", "I see {card} {place}", "found {card} {place}", "just passed {card} {place}",
    "{card} is lying {place}", "oh, {card} is {place}",
)  # fmt: skip
_PLACES = (
    "in the top left corner", "near the bottom right", "in the middle room", "along the left wall",
    "at the end of the long corridor", "two steps below the top edge", "in the little nook on the right",
    "just inside the centre box", "halfway along the bottom row",
)  # fmt: skip
_RANK_NAMES = {"A": "ace", "J": "jack", "Q": "queen", "K": "king"}
_READING = {(True, True): COMMAND, (False, False): INFORMATION}


def scenes(games: int, seed: int, prefix: str = "game") -> Iterator[Item]:
    for number in range(1, games + 1):
        yield from _versions(f"{prefix}{number:03}", random.Random(f"{seed}:{prefix}:{number}"))


def _versions(game: str, rng: random.Random) -> Iterator[Item]:
    """The versions differ only in what sets the features, so a change in a model's answer is due to that."""
    speaker, addressee = rng.sample((1, 2), 2)
    suit, other_suit, third_suit = rng.sample(list(SUITS), 3)
    card, *held = rng.sample(run_from(rng.randrange(len(RANKS)), suit), HAND + 1)
    other_card, addressee_hand = Card(card.rank, other_suit), [Card(rng.choice(RANKS), third_suit)]
    abbreviates = rng.random() < 0.5

    def named(*cards: Card) -> str:
        names = [str(c) if abbreviates else f"the {_RANK_NAMES.get(c.rank, c.rank)} of {SUITS[c.suit]}" for c in cards]
        return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))

    opening = list(zip(rng.sample((1, 2), 2), rng.choice(_OPENINGS), strict=True))
    asides = [(rng.choice((1, 2)), text) for text in rng.sample(_ASIDES, rng.randint(0, 2))]
    proposal, put_off, consent, ask, need = map(rng.choice, (_PROPOSALS, _PUT_OFF, _CONSENT, _ASKS, _NEEDS))
    speaker_holds, addressee_holds = rng.sample(_HOLDS, 2)
    statement = rng.choice(_STATEMENTS).format(card=named(card), place=rng.choice(_PLACES))
    kind = rng.choice(("need", "another suit", "no suit"))  # how a goal is set, or fails to be
    # Without Full Hands the speaker has room, or a card to spare.
    loose_hand = held[:-1] if rng.random() < 0.5 else [*held[:-1], Card(held[-1].rank, other_suit)]

    for goal, full in CELLS:
        wanted = card if goal else other_card
        hand = held if full else loose_hand
        agreed: Sequence[str] = ()
        if kind == "need":
            plan = [(speaker, ask), (addressee, need.format(named(wanted)))]
        elif goal or kind == "another suit":
            plan, agreed = [(addressee, proposal.format(SUITS[wanted.suit])), (speaker, consent)], [wanted.suit]
        else:
            plan = [(addressee, put_off), (speaker, consent)]
        hands = [
            (addressee, addressee_holds.format(named(*addressee_hand))),
            (speaker, speaker_holds.format(named(*hand))),
        ]
        state = State(card, hand, addressee_hand, agreed, [wanted] if kind == "need" else [])
        yield cards_item(
            game, game, [*opening, *plan, *hands, *asides, (speaker, statement)], state, _READING.get((goal, full))
        )

"""item + template + option order + shots -> Request"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, permutations
from math import factorial
from typing import Literal

from harness.core.items import Item, Order, Template
from harness.core.phrasebook import Phrasebook
from harness.core.requests import Message, Request, Wants, Writing
from harness.prompts.filling import fill

Orders = int | Literal["all"] | None
Shot = tuple[Item, Order]


def lists_options(template: Template) -> bool:
    return "{options}" in template.question


def count_orders(item: Item, wanted: Orders) -> int:
    if item.orders and wanted != "all":
        return min(wanted or len(item.orders), len(item.orders))
    movable = sum(not option.pinned for option in item.options)
    return factorial(movable) if wanted == "all" else min(wanted or movable or 1, factorial(movable))


def option_orders(item: Item, seed: int, wanted: Orders) -> list[Order]:
    """Every rotation of one seeded shuffle, then those of the other arrangements, until all permutations are out."""
    if item.orders and wanted != "all":
        return list(item.orders[:wanted])
    movable = [index for index, option in enumerate(item.options) if not option.pinned]
    pinned = tuple(index for index, option in enumerate(item.options) if option.pinned)
    random.Random(f"{seed}:{item.order_seed or item.id}").shuffle(movable)
    cycles = ((*movable[:1], *rest) for rest in permutations(movable[1:]))
    orders = (cycle[turn:] + cycle[:turn] + pinned for cycle in cycles for turn in range(len(cycle) or 1))
    return list(islice(orders, count_orders(item, wanted)))


def place_shots(shots: Sequence[Item], seed: int) -> list[Shot]:
    """Give each shot the rotation that spreads the right answers evenly over the labels."""
    rng = random.Random(f"{seed}:places")
    uses: defaultdict[int, int] = defaultdict(int)
    placed = []
    for shot in shots:
        order = min(option_orders(shot, seed, None), key=lambda order: (uses[order.index(shot.gold)], rng.random()))
        uses[order.index(shot.gold)] += 1
        placed.append((shot, order))
    return placed


def separator_after(prompt: str) -> str:
    """What stands between a plain prompt and its answer. Chinese text and punctuation take no space."""
    last = prompt[-1:]
    return "" if last.isspace() or "\u3000" <= last <= "\u9fff" or "\uff00" <= last <= "\uffef" else " "


def follow_up(request: Request, reply: str, book: Phrasebook) -> Request:
    """Asks the model which answer its own reply gives. That is a matter of fact, so it is not sampled."""
    question = book.closings["follow_up"].format(labels=", ".join(request.labels))
    turns = Message(role="assistant", content=reply), Message(role="user", content=question)
    wants = replace(request.wants, temperature=0.0) if isinstance(request.wants, Writing) else request.wants
    return replace(request, messages=(*request.messages, *turns), wants=wants)


class Renderer:
    """Renders the requests of one template."""

    def __init__(
        self,
        template: Template,
        book: Phrasebook,
        shots: Sequence[Item],
        seed: int,
        wants: Wants,
        *,
        explain: bool,
        chat: bool,
    ) -> None:
        self.template, self.book, self.seed, self.wants, self.explain = template, book, seed, wants, explain
        self.closing = self._closing(chat)
        self.shared_examples = self._examples(shots)

    def requests(self, item: Item, wanted: Orders) -> Iterator[Request]:
        template = self.template
        examples = self._examples(item.shots) if item.shots else self.shared_examples
        instruction = (examples and template.shots_instruction) or template.instruction
        orders = option_orders(item, self.seed, wanted) if lists_options(template) else [_unshuffled(item)]
        labels = self._labels(item)
        closing = self.closing.format(labels=", ".join(labels))
        for order in orders:
            opening = self._filled(instruction, item, order) if re.search("[{}]", instruction) else instruction
            parts = (opening, examples, self._filled(template.question, item, order), closing)
            message = Message(role="user", content="\n\n".join(filter(None, parts)))
            yield Request(item, template.name, (message,), self.wants, labels, order)

    def _closing(self, chat: bool) -> str:
        if self.explain:
            return ""
        if not isinstance(self.wants, Writing):
            return self.template.chat_closing if chat else ""
        if self.wants.reasons_first:
            return self.book.closings["reason"]
        # A prompt written to be continued ("…, which means") does not tell a writing model what form to answer in.
        return "" if lists_options(self.template) else self.book.closings["label"]

    def _labels(self, item: Item) -> tuple[str, ...]:
        if self.explain:
            return ()
        if lists_options(self.template):
            return tuple(self.template.labels[: len(item.options)])
        return tuple(option.text for option in item.options)

    def _filled(self, text: str, item: Item, order: Order) -> str:
        options = "\n".join(
            self.template.option.format(label=label, text=item.options[index].text)
            for label, index in zip(self.template.labels, order, strict=False)
        )
        fields = dict(item.extra, context=item.context, utterance=item.utterance, speaker=item.speaker, options=options)
        return fill(text, fields, self.book.speaker)

    def _examples(self, shots: Sequence[Item]) -> str:
        placed = place_shots(shots, self.seed) if lists_options(self.template) else [(s, _unshuffled(s)) for s in shots]
        return "\n\n".join(self._example(shot, order) for shot, order in placed)

    def _example(self, shot: Item, order: Order) -> str:
        question = self._filled(self.template.question, shot, order)
        answer = shot.options[shot.gold].text if self.explain else self._labels(shot)[order.index(shot.gold)]
        return question + separator_after(question) + answer


def _unshuffled(item: Item) -> Order:
    return tuple(range(len(item.options)))

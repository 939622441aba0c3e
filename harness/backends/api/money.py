"""What replies cost, and the cap on what one command spends."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache

from harness.core.errors import Halt
from harness.core.replies import Usage
from harness.formats.tables import dollars

BATCH_DISCOUNT = 0.5


@dataclass(frozen=True)
class Prices:
    source: str
    cost: Callable[[Usage], float]  # in US dollars


def find_prices(model: str, url: str, given: tuple[float, float] | None) -> Prices | None:
    """The user's price, or the provider's at this address, or the one that the model's maker lists."""
    if given:
        per_input, per_output = given
        return Prices(
            "your --price",
            lambda usage: (per_input * usage.get("input", 0) + per_output * usage.get("output", 0)) / 1e6,
        )
    import genai_prices

    for address in (url, None):
        with suppress(LookupError):
            listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model, provider_api_url=address)
            break
    else:
        return None

    @cache  # the library is slow, and counts repeat
    def cost(read: int, written: int, cached: int) -> float:
        tokens = genai_prices.Usage(input_tokens=read, output_tokens=written, cache_read_tokens=min(cached, read))
        return float(listed.model.calc_price(tokens, listed.provider).total_price)

    return Prices(
        f"{listed.provider.name}'s list price",
        lambda usage: cost(usage.get("input", 0), usage.get("output", 0), usage.get("cached", 0)),
    )


class Budget:
    """Requests go out together only while the cap covers the worst that all of them could cost.

    After that they go one at a time, so that the cap is used up, and passed by no more than one unusually long reply.
    """

    def __init__(self, cap: float | None) -> None:
        self.cap, self.spent = cap, 0.0
        self._held, self._holders, self._dearest = 0.0, 0, 0.0
        self._changed = threading.Condition()

    def pay(self, cost: float) -> None:
        with self._changed:
            self.spent, self._dearest = self.spent + cost, max(self._dearest, cost)

    def covers(self, cost: float) -> bool:
        return self.cap is None or self.spent + self._held + cost <= self.cap

    def check(self, least: float) -> None:
        if not self.covers(max(least, self._dearest)):
            raise Halt(
                f"Stopped at --max-cost, having spent {dollars(self.spent)}. Finished answers are kept: repeat the "
                "command to go on, with the same allowance again."
            )

    @contextmanager
    def holding(self, least: float, most: float) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._holders or self.covers(most))
            if not self._holders:
                self._held = 0.0
                self.check(least)
            self._held, self._holders = self._held + most, self._holders + 1
        try:
            yield
        finally:
            with self._changed:
                self._held, self._holders = self._held - most, self._holders - 1
                self._changed.notify_all()

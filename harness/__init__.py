"""Measure whether language models understand implicature."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.interface import *  # noqa: F403
    from harness.interface import __version__ as __version__
else:  # the names load on first use, so that `harness --help` does not wait for them

    def __getattr__(name: str) -> object:
        if name not in __dir__():
            raise AttributeError(f"module 'harness' has no attribute {name!r}")
        return getattr(import_module("harness.interface"), name)

    def __dir__() -> list[str]:
        return ["__all__", *import_module("harness.interface").__all__]

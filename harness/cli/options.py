"""Flags, made from the declarations in core/settings.py."""

import argparse
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from harness.core.settings import SETTINGS, Setting, Settings

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = Any


def settings_from(options: argparse.Namespace) -> Settings:
    return Settings(**{name: value for name in SETTINGS if (value := getattr(options, name, None)) is not None})


def add_sections(parser: argparse.ArgumentParser, *sections: str) -> None:
    for section in sections:
        group = parser.add_argument_group(section)
        for name, setting in SETTINGS.items():
            if setting.about.section == section:
                add_setting(group, name)


def add_setting(parser: argparse._ActionsContainer, name: str, help: str | None = None) -> None:
    """`help` replaces the usual text, for a command that gives the setting a narrower meaning."""
    setting = SETTINGS[name]
    help = (help or setting.about.help).format(setting.default)
    if bool in setting.types:
        parser.add_argument(setting.flag, action="store_true", help=help)
    else:
        choices = None if setting.about.metavar else setting.words or None
        parser.add_argument(
            setting.flag, type=_reader(setting), choices=choices, metavar=setting.about.metavar, help=help
        )


def _reader(setting: Setting) -> Callable[[str], object]:
    if int in setting.types and setting.words:
        return lambda text: int(text) if text.isdecimal() else text
    return next((_READERS[kind] for kind in setting.types if kind in _READERS), str)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _pairs(text: str) -> dict[str, str]:
    # A comma ends a pair only where another follows, so that a value may hold one.
    pairs = [pair.partition("=") for pair in re.split(r",(?=[^,=]*=)", text.strip(", "))]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise argparse.ArgumentTypeError("write pairs such as context=Question,utterance=Reply or 1=yes,2=no")
    if len(mapping := {name.strip(): value.strip() for name, _, value in pairs}) < len(pairs):
        raise argparse.ArgumentTypeError("a name stands twice before =. To join columns, write NAME=A+B")
    return mapping


def _amounts(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(amount.removeprefix("$")) for amount in _names(text))
    except ValueError:
        raise argparse.ArgumentTypeError("write two amounts, such as 2.5,10") from None


def _json_object(text: str) -> dict[str, Any]:
    try:
        return {**json.loads(text)}
    except (ValueError, TypeError):
        raise argparse.ArgumentTypeError("write a JSON object, such as '{\"top_k\": 1}'") from None


_READERS: dict[object, Callable[[str], object]] = {
    int: int,
    float: float,
    tuple[float, float]: _amounts,
    Sequence[str]: _names,
    Mapping[str, str]: _pairs,
    Mapping[str, Any]: _json_object,
}

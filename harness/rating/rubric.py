"""What explanations are rated on, in the task's language."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from harness.prompts.templates import prompt_part

DIMENSIONS = ("reasonability", "logic", "fluency")
GRADES = ("1", "2", "3", "4", "5")


@dataclass(frozen=True)
class Dimension:
    name: str
    scale: str


@dataclass(frozen=True)
class Rubric:
    instruction: str
    case: str
    question: str
    dimensions: Mapping[str, Dimension]


def rubric_for(language: str) -> Rubric:
    return msgspec.convert(tomllib.loads(prompt_part("rubric", language, ".toml")), Rubric)

"""Your own items, from --data."""

from dataclasses import replace
from functools import partial

from harness import Benchmark, Settings, Task


def load(settings: Settings, explain: bool = False) -> Benchmark:
    from .loading import load_custom

    return load_custom(settings, explain=explain)


task = Task(
    name="custom",
    load=load,
    description="Your own items, from --data PATH",
    language="any",
    groups=("maxim", "--group-by"),
    takes_data=True,
)
explain = replace(
    task,
    name="custom-explain",
    load=partial(load, explain=True),
    description="Explain your own items",
    explain=True,
    choice_task="custom",
)

"""How a run was asked: what run.json stores of that, and the words for it in every table."""

from collections.abc import Collection
from typing import Any

from harness.core.fingerprints import groups_fingerprint, items_fingerprint, requests_fingerprint
from harness.core.requests import Job
from harness.core.results import Run
from harness.core.settings import ASKING, SETTINGS

# A folder is named by a digest of the stored settings. Others than these are left out at their default, so that a
# new setting renames no folder.
_ALWAYS_STORED = ("protocol", "shots", "orders", "prompt", "seed")


def stored_settings(job: Job) -> dict[str, Any]:
    """What was asked, without its text. Two runs can be paired item by item when their `items` are equal."""
    settings = job.settings
    asking = {name: setting.stored(settings) for name, setting in ASKING.items()}
    return {
        name: value for name, value in asking.items() if name in _ALWAYS_STORED or value != ASKING[name].default
    } | {
        "limit": settings.limit if settings.limit == len(job.items) < len(job.benchmark.items) else None,
        "language": job.language,
        "data": SETTINGS["data"].stored(settings) if job.task.takes_data else None,
        "items": items_fingerprint(job.items),
        "groups": groups_fingerprint(job.items),
        "requests": requests_fingerprint(job.requests),
    }


def asked(run: Run) -> dict[str, object]:
    return {name: run.settings.get(name, setting.default) for name, setting in ASKING.items()}


def label(run: Run, name: str) -> str:
    return str(ASKING[name].about.label).format(asked(run)[name])


def unusual(run: Run, *, without: Collection[str] = ()) -> list[str]:
    """Labels for the settings that are not at their default."""
    values = asked(run)
    return [label(run, name) for name in values if name not in without and values[name] != ASKING[name].default]


def unlike_settings(first: Run, second: Run) -> list[str]:
    ours, theirs = asked(first), asked(second)
    return [name for name in ours if ours[name] != theirs[name]]


def describe(run: Run) -> str:
    chat, data = run.backend.get("chat_template"), run.settings.get("data")
    parts = [run.scoring, label(run, "shots"), chat and "chat template", *unusual(run, without=["shots"])]
    return ", ".join(filter(None, [*parts, data and f"data {data}"]))

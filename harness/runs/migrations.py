"""Brings a run of an earlier format up to today's, in memory. tests/released holds a sample of each format."""

from dataclasses import replace

from harness.core.results import Run


def migrated(run: Run) -> Run:
    return _from_format_1(run) if run.format_version == 1 else run


def _from_format_1(run: Run) -> Run:
    """It linked an explanation task to its choice task by name, and did not sum up what was lost to limits."""
    explains = run.task.endswith("-explain")
    return replace(
        run,
        format_version=2,
        choice_task=run.task.removesuffix("-explain") if explains else None,
        lost=run.counts.get("too_long", 0) + run.counts.get("truncated", 0),
    )

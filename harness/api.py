"""The Python interface. Like the command line, it works through an Experiment."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core import results
from harness.core.items import Task
from harness.core.requests import Backend
from harness.core.settings import PathName, Settings

if TYPE_CHECKING:
    import pandas as pd
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


class Run(results.Run):
    """One model's result on one task: the fields of run.json, and its tables as data frames."""

    @property
    def tables(self) -> dict[str, "pd.DataFrame"]:
        """The printed tables by name, with shares from 0 to 1."""
        from harness.formats.tables import to_frame
        from harness.runs.tables import run_tables

        return {table.name: to_frame(table) for table in run_tables(self)}

    @property
    def items(self) -> "pd.DataFrame":
        """One row per item."""
        from harness.formats.tables import to_frame
        from harness.runs.tables import item_table

        return to_frame(item_table(self))

    @property
    def records(self) -> "pd.DataFrame":
        """One row per request, with the prompt and the reply."""
        import pandas as pd

        from harness.runs.store import read_records

        return pd.DataFrame(read_records(self.path))


def evaluate(
    task: PathName | Task,
    model: "PathName | Backend | PreTrainedModel",
    tokenizer: "PreTrainedTokenizerBase | None" = None,
    *,
    name: str | None = None,
    **options: Any,
) -> Run:
    """Run one task on one model, store the run, and return it.

    `model` is anything that `--model` takes, a backend object, or a transformers model in memory with its `tokenizer`.
    `name` labels the run in tables. The options are those of `harness eval`, which are the fields of Settings. Raises
    HarnessError unless the run is complete.
    """
    from harness.backends.opening import Model
    from harness.data.plugins import find_task
    from harness.runs.experiment import Experiment, conditions_of

    settings = Settings.from_keywords(options)
    conditions = conditions_of([task if isinstance(task, Task) else find_task(os.fspath(task))], settings)
    source = os.fspath(model) if isinstance(model, os.PathLike) else model
    models = [Model(source, settings, name, tokenizer)]
    if settings.judge:
        from harness.rating.judged_runs import JudgedExperiment

        (run,) = (experiment := JudgedExperiment(conditions, models)).graded(experiment.runs())
    else:
        (run,) = Experiment(conditions, models).runs()
    return Run(**vars(run))


def load_run(path: PathName) -> Run:
    """Open a stored run, given its folder or a file of it. The folder of explanations gives their fullest grading."""
    from harness.runs import store

    run = store.load_run(path)
    return Run(**vars(store.as_scored(run)[-1] if Path(path).is_dir() else run))

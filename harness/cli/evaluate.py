"""harness eval"""

import argparse
import json
import logging
import re
import shlex
from collections.abc import Sequence

from harness.cli.dry_run import DRY_RUN_HELP, print_plan
from harness.cli.options import Commands, add_sections, add_setting, settings_from
from harness.core.errors import Unsuited
from harness.core.results import Run
from harness.core.settings import HOSTED, ITEMS, JUDGE, LOCAL, PROMPTS, REPLIES

log = logging.getLogger(__name__)


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("eval", help="run tasks on models and print the tables")
    parser.set_defaults(command=evaluate)
    add = parser.add_argument
    add(
        "--task",
        required=True,
        action="append",
        metavar="T[,T...]",
        help="names from `harness tasks`, all, or .py files",
    )
    add(
        "--model",
        required=True,
        action="append",
        help="a Hugging Face name or folder, openai:NAME, baseline:NAME or a .py file",
    )
    add_setting(parser, "output")
    add("--format", choices=("table", "json"), default="table", help="json prints one line per task and model")
    add("--dry-run", action="store_true", help=DRY_RUN_HELP)
    add_sections(parser, ITEMS, PROMPTS, REPLIES, LOCAL, HOSTED, JUDGE)


def evaluate(options: argparse.Namespace) -> int:
    from harness.backends.opening import Model
    from harness.data.plugins import find_tasks
    from harness.runs.experiment import Experiment, conditions_of

    settings = settings_from(options)
    conditions = conditions_of(find_tasks(",".join(options.task)), settings)
    models, judged = [Model(name, settings) for name in dict.fromkeys(options.model)], None
    if settings.judge:
        from harness.rating.judged_runs import JudgedExperiment

        judged = JudgedExperiment(conditions, models)
    experiment = judged or Experiment(conditions, models)
    if len(jobs := experiment.jobs[0]) > 1 and experiment.leads:
        parts = ", ".join(f"{job.task.name} {len(job.requests):,}" for job in jobs)
        log.info("%s requests per model: %s.", f"{sum(len(job.requests) for job in jobs):,}", parts)
    status, runs, to_grade = 0, [], []
    for number, evaluation in enumerate(experiment.evaluations(), 1):
        if options.dry_run:
            print_plan(evaluation, options.format)
            continue
        try:
            runs.append(evaluation.run())
        except Unsuited as error:
            log.error("error: %s: %s", evaluation.job.task.name, error)
            status = error.exit_status
        else:
            if judged and evaluation.job.task.explain and runs[-1].complete:
                to_grade.append(runs.pop())  # the judge loads once, after the last model has left the memory
            else:
                _print_run(runs[-1], options.format)
                _suggest_likelihood(runs[-1], options.arguments)
        if evaluation.failure:
            log.error("error: %s", evaluation.failure)
            status = max(status, 1)
        if number % len(conditions) == 0:  # this model's last task
            _print_profile(runs, options.format)
            runs.clear()
    if judged and options.dry_run:
        log.info("The judge's requests come on top. `harness judge RUN --dry-run` prices them once the run is made.")
    for run in judged.graded(to_grade) if judged else ():
        _print_run(run, options.format)
    return status


def _print_profile(runs: Sequence[Run], style: str) -> None:
    from harness.formats.terminal import print_tables
    from harness.runs.tables import maxim_profile

    if style == "table" and len((profile := maxim_profile(runs)).rows) > 1:
        print_tables([profile])


def _print_run(run: Run, style: str) -> None:
    if style == "json":
        from harness.runs.store import summary_of

        print(json.dumps(summary_of(run)), flush=True)
    else:
        from harness.formats.terminal import print_tables
        from harness.rating.examples import examples
        from harness.rating.tables import rating_tables
        from harness.runs.store import load_run
        from harness.runs.tables import run_tables

        ratings = rating_tables([load_run(run.path)], with_verdicts=False) if run.judge or run.unranked else []
        print_tables([*run_tables(run), *examples(run), *ratings])
        log.info("Stored in %s", run.run_dir)


def _suggest_likelihood(run: Run, arguments: Sequence[str]) -> None:
    from harness.scoring.findings import TRY_LIKELIHOOD

    # A server's address may hold a password, and few servers give likelihoods.
    if any(TRY_LIKELIHOOD in finding for finding in run.findings) and not any("openai:" in word for word in arguments):
        command = re.sub(r" --scoring[ =]\w+", "", shlex.join(arguments))
        log.info("To score the options' own text:\n  harness %s %s", command, TRY_LIKELIHOOD)

"""harness tasks"""

import argparse

from harness.cli.options import Commands
from harness.core.results import Table


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("tasks", help="list the tasks, or describe one")
    parser.add_argument("name", nargs="?", help="a task to describe")
    parser.set_defaults(command=show_tasks)


def show_tasks(options: argparse.Namespace) -> None:
    from harness.formats.terminal import print_tables

    print_tables([_description(options.name) if options.name else _listing()])


def _listing() -> Table:
    from harness.data.plugins import all_tasks

    rows = [(t.name, t.size, t.language, ", ".join(t.groups), t.licence, t.description) for t in all_tasks().values()]
    return Table(
        "tasks",
        "Tasks",
        {"task": "text", "items": "count", "language": "text", "groups": "text", "licence": "text", "about": "text"},
        sorted(rows, key=lambda row: row[0]),
    )


def _description(name: str) -> Table:
    from harness.data.plugins import find_task
    from harness.data.published import people

    task = find_task(name)
    human = people(task.name)
    facts = {
        "about": task.description,
        "items": task.size and f"{task.size:,}",
        "language": task.language,
        "groups": ", ".join(task.groups),
        "people": f"{human.accuracy:.1%} ({human.source})" if human else task.people or "no figure",
        "protocols": "default, published" if task.published_protocol else "default",
        "source": task.source,
        "licence": task.licence,
        "citation": task.citation,
    }
    return Table("task", task.name, {"fact": "text", "value": "text"}, [fact for fact in facts.items() if fact[1]])

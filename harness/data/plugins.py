"""Loads plugin files, and finds tasks. The built-in ones in tasks/ are loaded exactly like a user's."""

import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from harness.core.errors import HarnessError, InputError, first_line, unknown
from harness.core.hashing import short_digest
from harness.core.items import Task
from harness.data import BUNDLED

_PACKAGE_FILE = "__init__.py"


def where_in(source: str, error: BaseException) -> str:
    """The last line of a plugin, which is a file or a folder's __init__.py, that an error passed through."""
    root = source.removesuffix(_PACKAGE_FILE)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(root)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else source


@contextmanager
def plugin_errors(source: str) -> Iterator[None]:
    """Turn a fault in a plugin's own code into a short message that points at the line."""
    try:
        yield
    except HarnessError:
        raise
    except Exception as error:
        raise InputError(f"{where_in(source, error)}: {type(error).__name__}: {first_line(error)}") from error


def load_plugin(path: Path) -> ModuleType:
    """Run a Python file or package. The folder around it acts as a package, for relative imports."""
    path = path.resolve()
    around = f"harness_plugins_{short_digest(ascii(path.parent))}"
    name = f"{around}.{path.stem.replace('.', '_')}"
    sys.modules.setdefault(around, ModuleType(around)).__path__ = [str(path.parent)]
    for stale in [module for module in sys.modules if module.startswith(f"{name}.")]:  # they may have been edited
        del sys.modules[stale]
    file = path / _PACKAGE_FILE if path.is_dir() else path
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with plugin_errors(str(file)):
        spec.loader.exec_module(module)
    return module


def tasks_in(path: Path) -> list[Task]:
    """The values of type Task at the top level of a Python file or package."""
    if not (path.is_file() or _is_package(path)):
        raise InputError(f"There is no task file {path}.")
    tasks = _tasks_among(*vars(load_plugin(path)).values())
    if not tasks:
        raise InputError(f"{path} defines no task. Add a line such as: task = harness.Task(name=..., load=...)")
    return tasks


def _is_package(path: Path) -> bool:
    return (path / _PACKAGE_FILE).is_file()


def _tasks_among(*values: object) -> list[Task]:
    flat = [part for value in values for part in (value if isinstance(value, list | tuple) else [value])]
    return list({value.name: value for value in flat if isinstance(value, Task)}.values())


@cache
def builtin_tasks() -> dict[str, Task]:
    paths = [path for path in sorted((BUNDLED / "tasks").glob("[!_]*")) if path.suffix == ".py" or _is_package(path)]
    return {task.name: task for path in paths for task in tasks_in(path)}


def all_tasks() -> dict[str, Task]:
    tasks = dict(builtin_tasks())
    for entry in entry_points(group="harness.tasks"):
        with plugin_errors(f"The installed task plugin {entry.value}"):
            for task in _tasks_among(entry.load()):
                tasks.setdefault(task.name, task)
    return tasks


def suites() -> dict[str, list[Task]]:
    """Named sets of tasks. A task names those that it belongs to."""
    tasks = all_tasks().values()
    named = {
        name: [task for task in tasks if name in task.suites] for name in sorted({n for t in tasks for n in t.suites})
    }
    return named | {name: [task for task in tasks if task.size and not task.explain] for name in ("full", "all")}


def find_tasks(names: str) -> list[Task]:
    """Resolve a comma-separated list of task names, suites, files and folders."""
    found: list[Task] = []
    for name in dict.fromkeys(part.strip() for part in names.split(",")):
        if task := builtin_tasks().get(name) or all_tasks().get(name):
            found.append(task)
        elif name in suites():
            found += suites()[name]
        elif name.endswith(".py") or (name and _is_package(Path(name).expanduser())):
            found += tasks_in(Path(name).expanduser())
        else:
            raise unknown("task", name, [*all_tasks(), *suites()])
    return list({id(task): task for task in found}.values())


def find_task(name: str) -> Task:
    task, *others = find_tasks(name)
    if others:
        raise InputError(f"{name} names {len(others) + 1} tasks, and this takes one.")
    return task

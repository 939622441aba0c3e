"""An experiment written down in TOML: reading a user's file, and writing the one that repeats a run."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from glob import escape, glob
from pathlib import Path
from typing import Any

from harness.backends.api.backend import ApiBackend
from harness.backends.opening import Model
from harness.core.errors import InputError, unknown
from harness.core.requests import Backend
from harness.core.settings import DEFAULT, OF_A_MODEL, SETTINGS
from harness.core.version import VERSION
from harness.data.text import read_text
from harness.experiments.design import Design

_MAX_BYTES = 10_000_000
_MAY_BE_FOLDERS = ("model", "judge", "data", "tokenizer")
_MAY_BE_PATHS = (*_MAY_BE_FOLDERS, "tasks", "prompt", "system", "language")
# How a run was hurried or paid for, and where it lies, are no part of its result.
_NOT_REPEATED = ("output", "max_cost", "device", "delete_downloads", "concurrency", "requests_per_minute")


def read_design(path: Path, overrides: Mapping[str, Any]) -> Design:
    if not path.is_file():
        raise InputError(f"There is no experiment file {path}.")
    try:
        table = tomllib.loads(read_text(path, _MAX_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path.name} is not TOML: {error}. See docs/experiments.md.") from error
    try:
        options = _understood(table, path.parent)
        if mistyped := sorted(options.keys() - {"tasks", "models", *SETTINGS}):
            raise unknown("key", mistyped[0], ["tasks", "models", *SETTINGS])
        if isinstance(options.get("output"), str):
            options["output"] = path.parent / Path(options["output"]).expanduser()
        tasks, models = (_listed(options.pop(key, [])) for key in ("tasks", "models"))
        if not all(isinstance(task, str) for task in tasks):
            raise InputError('tasks takes names, as in tasks = ["flip", "swordsman"].')
        entries = [_understood(m if isinstance(m, dict) else {"model": m}, path.parent) for m in models]
        return Design.of(
            tasks, [each for entry in entries for each in _expanded(entry, path.parent)], options | {**overrides}
        )
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


def recipe(
    tasks: Sequence[str], models: Sequence[tuple[Model, Backend]], judge: object, options: Mapping[str, Any]
) -> str | None:
    """The file that repeats an experiment, with Hub models at their commits. None if a model lives only in memory."""
    import tomli_w

    if not all(isinstance(model.source, str) for model, _ in models) or not isinstance(
        options.get("judge"), str | None
    ):
        return None
    # A model's server is written under that model, so the judge's must be named even where the two shared one.
    judges = {"judge_base_url": _address(judge), "judge_api_key_env": None}
    if isinstance(judge, ApiBackend):
        judges["judge_api_key_env"] = judge.settings.api_key_env
    shared = _stated({name: value for name, value in options.items() if name not in OF_A_MODEL} | judges)
    table = {"tasks": list(map(_unplaced, tasks)), **shared, "models": [_entry(*pair) for pair in models]}
    heading = f"# Written by implicature-harness {VERSION}. Repeat it with `harness run` and this file's path.\n"
    return heading + tomli_w.dumps(table)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _understood(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Keys may be spelt as flags are. A path is looked for beside the file first."""

    def beside(key: str, word: Any) -> Any:
        if not (word and isinstance(word, str)):
            return word
        path = os.path.join(folder, word.removesuffix("+reason-first"))
        # Where a word may be a name, a folder that happens to be called so must not be taken for it.
        files = (path, os.path.join(path, "__init__.py"))
        is_there = os.path.exists(path) if key in _MAY_BE_FOLDERS else any(map(os.path.isfile, files))
        return os.path.join(folder, word) if is_there else word

    understood = {key.replace("-", "_"): value for key, value in table.items()}
    for key in understood.keys() & {*_MAY_BE_PATHS}:
        value = understood[key]
        understood[key] = [beside(key, each) for each in value] if isinstance(value, list) else beside(key, value)
    if isinstance(body := understood.get("extra_body"), str):  # TOML has no null, so a recipe holds it as JSON
        try:
            understood["extra_body"] = json.loads(body)
        except ValueError as error:
            raise InputError(f"extra_body is not JSON: {error}.") from error
    return understood


def _expanded(entry: dict[str, Any], folder: Path) -> Iterator[dict[str, Any]]:
    """run/checkpoint-* stands for each folder that fits."""
    if not (isinstance(pattern := entry.get("model"), str) and "*" in pattern):
        yield entry
        return
    if not (found := sorted(glob(os.path.join(escape(os.fspath(folder)), os.path.expanduser(pattern), "")))):
        raise InputError(f"No folder fits {pattern}.")
    for path in found:
        yield entry | {"model": path} | ({"name": f"{entry['name']}/{Path(path).name}"} if "name" in entry else {})


def _entry(model: Model, backend: Backend) -> dict[str, Any]:
    own = {name: getattr(model.settings, name) for name in OF_A_MODEL}
    entry = {"model": _unplaced(model.source), "name": model.name or backend.name}
    own["base_url"] = _address(backend)
    if hasattr(backend, "pinned"):
        pinned = backend.pinned()
        entry["model"] = pinned.pop("model", entry["model"])
        own |= pinned
    return entry | _stated(own)


def _address(backend: object) -> str | None:
    """Not as it was given, since that may hold a password."""
    if isinstance(backend, ApiBackend) and backend.settings.base_url:
        return backend.endpoint.redact(backend.endpoint.url)
    return None


def _stated(options: Mapping[str, Any]) -> dict[str, Any]:
    def plain(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [plain(name, each) for each in value]
        if name == "extra_body":
            return json.dumps(value)
        return DEFAULT if value is None else _unplaced(value) if name in _MAY_BE_PATHS else value

    return {
        name: plain(name, value)
        for name, value in options.items()
        if name not in _NOT_REPEATED and value != SETTINGS[name].default and value not in (None, {}, (), [])
    }


def _unplaced(word: str | os.PathLike[str]) -> str:
    """A path from the working folder, or else a bare name, so that a shared file does not reveal where things lie."""
    path = Path(word).expanduser() if os.path.isabs(os.path.expanduser(word)) else None
    if path is None:
        return os.fspath(word)
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name

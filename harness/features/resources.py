"""Finds and installs what pip cannot: spaCy's English model and WordNet."""

import logging
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_data_path

from harness.data.downloads import DataUnavailable

log = logging.getLogger(__name__)

Route = Sequence[Sequence[str]]  # commands that leave the resource somewhere under the current folder

_PACKAGES = ("spacy", "nltk", "concepts", "vaderSentiment")
_ROUTE_SECONDS = 600


@dataclass(frozen=True)
class Resource:
    name: str
    marker: str  # a file at the top of its folder
    routes: Sequence[Route]
    source: str

    @property
    def folder(self) -> Path:
        return user_data_path("implicature-harness") / self.name

    def path(self) -> Path:
        need_packages()
        if not (self.folder / self.marker).is_file():
            raise DataUnavailable(f"This needs {self.name}, which is not installed. Run: harness study setup")
        return self.folder

    def install(self) -> None:
        if (self.folder / self.marker).is_file():
            log.info("%s is already in %s", self.name, self.folder)
            return
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        failures = []
        for route in (route for route in self.routes if shutil.which(route[0][0])):
            log.info("Fetching %s: %s", self.name, " ".join(route[0]))
            # Beside its final place, so that one rename installs all of it or nothing.
            with TemporaryDirectory(dir=self.folder.parent) as staging:
                failure = _follow(route, staging)
                if not failure and (found := next(Path(staging).rglob(self.marker), None)):
                    shutil.rmtree(self.folder, ignore_errors=True)
                    found.parent.rename(self.folder)
                    log.info("Installed %s in %s", self.name, self.folder)
                    return
            failures.append(failure or f"no {self.marker} arrived")
        raise DataUnavailable(
            f"{self.name} could not be fetched ({'; '.join(failures)}). Check the connection, or copy the folder "
            f"that holds {self.marker} from {self.source} to {self.folder}."
        )


def need_packages() -> None:
    if missing := [name for name in _PACKAGES if not find_spec(name)]:
        raise DataUnavailable(
            f"This needs {', '.join(missing)}. Install this tool again with [studies] after its folder or wheel, such "
            'as pip install ".[studies]" in a clone, and then run: harness study setup'
        )


def _follow(route: Route, folder: str) -> str | None:
    """Run the commands, and say what went wrong."""
    for command in route:
        try:
            subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_ROUTE_SECONDS
            )
        except subprocess.CalledProcessError as error:
            said = (error.stderr or error.stdout).decode(errors="replace").strip().rpartition("\n")[2]
            return f"{Path(command[0]).name}: {said[:150] or 'failed'}"
        except (subprocess.TimeoutExpired, OSError) as error:
            return f"{Path(command[0]).name}: {type(error).__name__}"
    return None


# A package manager comes first where there is one, since it follows the mirrors that the machine is set up for.
_CONDA_CREATE = ("create", "-y", "-p", "./env", "--override-channels", "-c", "conda-forge", "--no-deps")
ENGLISH_MODEL = Resource(
    "en_core_web_sm",
    "config.cfg",
    [
        [["micromamba", *_CONDA_CREATE, "--always-copy", "spacy-model-en_core_web_sm=3.8"]],
        [[sys.executable, "-m", "spacy", "download", "en_core_web_sm", "--no-deps", "--target", "."]],
    ],
    "spaCy's en_core_web_sm 3.8",
)
WORDNET = Resource(
    "wordnet",
    "data.noun",
    [
        [["apt-get", "download", "wordnet-base"], ["sh", "-c", "dpkg-deb -x wordnet-base_*.deb ."]],
        [
            [sys.executable, "-m", "nltk.downloader", "--exit-on-error", "--dir", ".", "wordnet"],
            [sys.executable, "-m", "zipfile", "-e", "corpora/wordnet.zip", "."],
        ],
    ],
    "WordNet 3.0",
)


def install_resources() -> None:
    need_packages()
    for resource in (ENGLISH_MODEL, WORDNET):
        resource.install()

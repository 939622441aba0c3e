"""Public data, fetched once from a pinned address and checked on every use."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import HarnessError

log = logging.getLogger(__name__)
_may_download = ContextVar("may_download", default=True)


class DataUnavailable(HarnessError):
    """A file is not in the cache and could not be downloaded."""


def cache_dir() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("HARNESS_DATA_DIR") or user_cache_path("implicature-harness")).expanduser()


@contextmanager
def from_the_cache_only() -> Iterator[None]:
    token = _may_download.set(False)
    try:
        yield
    finally:
        _may_download.reset(token)


@dataclass(frozen=True)
class Download:
    name: str  # <folder>/<file> within the cache
    url: str
    sha256: str

    def read(self) -> bytes:
        path = cache_dir() / self.name
        if path.is_file() and hashlib.sha256(content := path.read_bytes()).hexdigest() == self.sha256:
            return content
        if not _may_download.get():
            raise DataUnavailable(f"{self.name} is not in the cache.")
        self._download(path)
        return path.read_bytes()

    def text(self) -> str:
        return self.read().decode("utf-8-sig")

    def _download(self, path: Path) -> None:
        import pooch

        state = "damaged" if path.exists() else "missing"
        log.info("Downloading %s", self.name)
        pooch.get_logger().setLevel(logging.WARNING)
        try:
            pooch.retrieve(
                self.url, self.sha256, fname=path.name, path=path.parent, downloader=pooch.HTTPDownloader(timeout=10)
            )
        except (OSError, ValueError) as error:
            if isinstance(error, ValueError):
                cause = "the download was corrupt (wrong checksum)"
            elif error.filename:
                cause = f"the cache cannot be written ({error.strerror})"
            else:
                cause = f"it could not be downloaded ({type(error).__name__})"
            raise DataUnavailable(
                f"{self.name} is {state}, and {cause}. Save {self.url} as {path}, "
                "or set HARNESS_DATA_DIR to a cache that has it."
            ) from error

"""The backend for a model in a folder or on the Hub, perhaps with an adapter or another model's tokenizer."""

import gc
import logging
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harness.backends.local.backend import LocalBackend
from harness.backends.local.checkpoint import Checkpoint
from harness.backends.local.files import Files
from harness.core.errors import InputError
from harness.core.settings import ModelSettings

if TYPE_CHECKING:
    from harness.backends.local.engine import Engine

log = logging.getLogger(__name__)


class CheckpointBackend(LocalBackend):
    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.settings, self.named = settings, Checkpoint(name)
        self.name = self.named.name
        self.adapter = self.named if self.named.adapter_config else None
        self.checkpoint = self.adapter.base() if self.adapter else self.named
        self.given_tokenizer = Files.of_a_tokenizer(os.fspath(settings.tokenizer)) if settings.tokenizer else None
        self.encoder_decoder = bool(self.checkpoint.config.get("is_encoder_decoder"))
        from harness.backends.local import loading

        self.device = loading.choose_device(settings.device)

    @cached_property
    def _tokenizer_files(self) -> Files:
        return self.given_tokenizer or (
            self.adapter if self.adapter and self.adapter.has_tokenizer else self.checkpoint
        )

    @property
    def chat_template(self) -> str:  # type: ignore[override]
        return self._tokenizer_files.chat_template

    @cached_property
    def dtype(self) -> str:
        from harness.backends.local import loading

        return loading.choose_dtype(self.settings.dtype, self.checkpoint, self.device)

    @cached_property
    def tokenizer(self) -> Any:
        from harness.backends.local import loading

        return loading.load_tokenizer(self._tokenizer_files, self.settings.trust_remote_code)

    @cached_property
    def engine(self) -> "Engine":  # type: ignore[override]
        from harness.backends.local import loading
        from harness.backends.local.engine import Engine

        log.info("Loading %s on %s in %s.", self.name, self.device, self.dtype)
        model = loading.load_model(self.checkpoint, self.device, self.dtype, self.settings.trust_remote_code)
        if self.adapter:
            model = loading.with_adapter(model, self.adapter, len(self.tokenizer))
        if self.given_tokenizer and self.tokenizer.vocab_size > model.get_input_embeddings().num_embeddings:
            raise InputError(f"{self.given_tokenizer.name} has more tokens than {self.name}. Give its own tokenizer.")
        return Engine(model)

    def size(self) -> int | None:
        return self.engine.model.num_parameters() if "engine" in vars(self) else None

    def unload(self) -> None:
        vars(self).pop("tokenizer", None)
        if vars(self).pop("engine", None):
            gc.collect()  # a model's modules refer to each other
            if self.settings.delete_downloads:
                self.named.delete_if_fetched()

    def pinned(self) -> dict[str, str]:
        """What names this very model on another day and machine. A folder has no such name."""
        names = {"model": self.named.pinned, "tokenizer": self.given_tokenizer and self.given_tokenizer.pinned}
        dtype = {"dtype": self.dtype} if "dtype" in vars(self) else {}  # finding it out could fetch the weights
        return {key: name for key, name in names.items() if name} | dtype

    def weights(self) -> dict[str, Any]:
        parts = {"adapter": self.adapter, "tokenizer": self.given_tokenizer}
        further = {name: files.fingerprint for name, files in parts.items() if files}
        return {"weights": self.checkpoint.fingerprint, **further, "dtype": self.dtype, "device": self.device.type}

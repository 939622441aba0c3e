"""A model's files, in a folder or on the Hub, and what can be learnt from them without loading the model."""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from hashlib import file_digest
from math import prod
from pathlib import Path
from typing import Any

import xxhash

from harness.core.errors import HarnessError, InputError, first_line
from harness.core.hashing import digest

_MODEL_FILES = {".safetensors", ".bin", ".json", ".model", ".txt", ".jinja", ".py", ".tiktoken"}
_MORE_TEMPLATES = "additional_chat_templates"
_DTYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_API_NAMES = re.compile(r"(gpt-[345]|chatgpt|o[134](-|$)|claude|gemini|deepseek-(chat|reasoner))[^/]*")


class Checkpoint:
    def __init__(self, name: str) -> None:
        folder = Path(name).expanduser()
        self.folder = folder if folder.is_dir() else None
        self.source = str(folder) if self.folder else name
        if not self.folder and (folder.exists() or name.startswith((".", "/", "~")) or name.count("/") > 1):
            raise InputError(
                f"{name} is not a folder. --model takes the folder that holds config.json and the weights."
            )
        if not self.folder and _API_NAMES.fullmatch(name):
            raise InputError(f"{name} looks like a hosted model. Use --model openai:{name}")
        self.commit: str | None = None
        self._unanswered: dict[str, str] = {}  # files that the Hub neither supplied nor denied, and why
        config = self.file("config.json")
        if config and not self.folder:
            # Every later file comes from this commit, even if the repository moves on meanwhile.
            self.commit = config.parent.name
        if self.file("adapter_config.json"):
            raise InputError(f"{name} is an adapter. Merge it into its base model, or pass it to harness.evaluate().")
        if not config:
            raise InputError(f"{name} has no config.json, so it is not a transformers model.")
        self.config = self._json("config.json")
        self._unanswered.clear()  # a model with its own config runs without an adapter

    @property
    def name(self) -> str:
        """A folder goes by its last two parts, as a Hub model does, so that runs do not reveal where it lies."""
        return "/".join(self.folder.resolve().parts[1:][-2:]) if self.folder else self.source

    @cached_property
    def fingerprint(self) -> str:
        if self.folder is None:
            return str(self.commit)
        files = sorted(path for path in self.folder.iterdir() if path.suffix in _MODEL_FILES and path.is_file())
        files += sorted(self.folder.glob(f"{_MORE_TEMPLATES}/*.jinja"))
        with ThreadPoolExecutor() as pool:
            return digest([path.name for path in files], list(pool.map(_file_digest, files)))

    @cached_property
    def chat_template(self) -> str:
        """Empty for a base model. Where there are several, the tokenizer chooses among them."""
        if file := self.file("chat_template.jinja"):
            return file.read_text("utf-8")
        for name in ("tokenizer_config.json", "chat_template.json"):
            if template := self._json(name).get("chat_template"):
                return str(template)
        if file := self.file(f"{_MORE_TEMPLATES}/default.jinja"):
            return file.read_text("utf-8")
        self._check_hub_answered()  # or an outage would turn a chat model into a base model
        return ""

    @cached_property
    def dtype(self) -> str:
        """As the config states it, or else that of most of the unpacked weights."""
        if self._stated_dtype:
            return self._stated_dtype
        return next((_DTYPES[kind] for kind, _ in self._weights_by_type.most_common() if kind in _DTYPES), "float32")

    @cached_property
    def parameters(self) -> int:
        if (not self._stated_dtype or "quantization_config" in self.config) and self._weights_by_type:
            return self._weights_by_type.total()
        for name in ("model.safetensors", "pytorch_model.bin"):
            file = self.file(name)
            if (
                size := file.stat().st_size
                if file
                else self._json(f"{name}.index.json").get("metadata", {}).get("total_size")
            ):
                return int(size) // (4 if self.dtype == "float32" else 2)
        if self._weights_by_type:
            return self._weights_by_type.total()
        self._check_hub_answered()
        raise InputError(f"{self.source} has no weights that transformers reads (model.safetensors).")

    @property
    def _stated_dtype(self) -> str | None:
        configs = (self.config, self.config.get("text_config") or {})
        return next((str(c[key]) for c in configs for key in ("dtype", "torch_dtype") if c.get(key)), None)

    @cached_property
    def _weights_by_type(self) -> Counter[str]:
        from safetensors import SafetensorError, safe_open

        shards = self._json("model.safetensors.index.json").get("weight_map", {}).values()
        counts: Counter[str] = Counter()
        for file in filter(None, map(self.file, sorted(set(shards)) or ["model.safetensors"])):
            try:
                with safe_open(file, "numpy") as weights:
                    for name in weights.keys():  # noqa: SIM118
                        tensor = weights.get_slice(name)
                        per_entry = 2 if name.endswith("_blocks") else 1  # gpt-oss packs two weights into a byte
                        counts[tensor.get_dtype()] += per_entry * prod(tensor.get_shape())
            except SafetensorError as error:
                raise InputError(f"{file} is damaged ({first_line(error)}). Delete it and fetch it again.") from error
        return counts

    def file(self, name: str) -> Path | None:
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        return self._download(name)

    def _check_hub_answered(self) -> None:
        for name, cause in self._unanswered.items():
            raise HarnessError(
                f"The Hugging Face Hub did not say whether {self.source} has {name} ({cause}). Repeat the command "
                "when it can be reached, or set HF_HUB_OFFLINE=1 if the whole model is in your cache."
            )

    def _json(self, name: str) -> dict[str, Any]:
        file = self.file(name)
        try:
            return dict(json.loads(file.read_bytes())) if file else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"{file} is damaged ({first_line(error)}). Delete it and fetch it again.") from error

    def _download(self, name: str) -> Path | None:
        from huggingface_hub import _CACHED_NO_EXIST, constants, errors, hf_hub_download, try_to_load_from_cache

        if self.commit and try_to_load_from_cache(self.source, name, revision=self.commit) is _CACHED_NO_EXIST:
            return None
        try:
            return Path(hf_hub_download(self.source, name, revision=self.commit))
        except errors.GatedRepoError as error:
            raise InputError(
                f"{self.source} is gated. Accept its terms at https://huggingface.co/{self.source}, "
                "then run `hf auth login` or set HF_TOKEN."
            ) from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise InputError(
                f"{self.source} is neither a folder nor a model on the Hugging Face Hub. "
                "Check the spelling; for a private model, run `hf auth login`."
            ) from error
        except errors.LocalEntryNotFoundError as error:
            if self.commit:
                # This error stands for a missing file, but also for a server's fault or a dropped connection.
                status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
                if status != 404 and not constants.HF_HUB_OFFLINE:
                    self._unanswered[name] = first_line(error.__cause__ or error)[:80]
                return None
            raise InputError(
                f"{self.source} is not a folder or a cached model, and the Hugging Face Hub did not supply it "
                f"({first_line(error.__cause__ or error)[:80]}). Check the spelling, your access and the connection."
            ) from error
        except errors.EntryNotFoundError:
            return None
        except OSError as error:
            raise HarnessError(f"Could not download {name} of {self.source}: {first_line(error)}") from error


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, xxhash.xxh3_128).hexdigest()

"""Timing and memory, shared by the benchmarks."""

import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def in_new_process(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """So that one trial's memory and warm caches do not count for the next."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args, **kwargs).result()


def gibibytes(max_rss: int) -> float:
    return max_rss / (2**30 if sys.platform == "darwin" else 2**20)


class Timed(NamedTuple):
    seconds: float
    memory: float  # peak GiB
    output: str


def time_command(arguments: Sequence[str], folder: Path) -> Timed:
    """Run Python with these arguments in the folder."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=output, stderr=messages)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        messages.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(arguments)} failed:\n{messages.read()[-2000:]}")
        return Timed(seconds, gibibytes(usage.ru_maxrss), output.read())


def write_lm_eval_task(folder: Path, rows: Sequence[Mapping[str, object]], scoring: Mapping[str, object]) -> None:
    """Writes task.yaml, with which lm-eval's command asks each row's `prompt`."""
    data = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": "prompts.json"}}, "test_split": "test"}
    (folder / "prompts.json").write_text(json.dumps(rows))
    (folder / "task.yaml").write_text(json.dumps({"task": "same_prompts", "doc_to_text": "prompt", **data, **scoring}))


def peak_memory(device: str) -> float:
    """GiB of GPU memory since the last call, or of this process's RAM."""
    if device == "cpu":
        return gibibytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    import torch

    peak = torch.cuda.max_memory_allocated() / 2**30
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return peak


def matmul_rate(device: str, dtype: str) -> float:
    """The best FLOP/s that any of torch's kernels reaches here on a large square product."""
    import torch

    size = 2048 if device == "cpu" else 8192
    matrix = torch.randn(size, size, device=device, dtype=getattr(torch, dtype))
    kernels: list[Callable[[], torch.Tensor]] = [lambda: matrix @ matrix.T]
    if device == "cpu" and dtype == "float32":
        kernels.append(lambda: torch.ops.mkldnn._linear_pointwise(matrix, matrix, None, "none", [], ""))
    times = []
    for kernel in kernels * 10:
        started = time.perf_counter()
        kernel()[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)


class Work:
    """Counts the tokens that a model computes, padding included, and on a CPU times its matrix products."""

    def __init__(self, model: Any) -> None:
        self.model, self.tokens, self.product_seconds = model, 0, 0.0

    @contextmanager
    def counting(self) -> Iterator[None]:
        embeddings = [module for module in self.model.modules() if type(module).__name__.endswith("Embedding")]
        with ExitStack() as hooks:
            for module in self.model.modules():
                if module in embeddings:
                    if getattr(module, "weight", None) is self.model.get_input_embeddings().weight:
                        hooks.enter_context(module.register_forward_pre_hook(self._count))
                elif any(weight.ndim > 1 for weight in module.parameters(recurse=False)):
                    hooks.enter_context(module.register_forward_pre_hook(partial(self._clock, -1)))
                    hooks.enter_context(module.register_forward_hook(partial(self._clock, 1)))
            yield

    def _count(self, _: object, inputs: Sequence[Any]) -> None:
        self.tokens += inputs[0].numel()

    def _clock(self, sign: int, *_: object) -> None:
        self.product_seconds += sign * time.perf_counter()

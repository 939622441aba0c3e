"""Inference time and peak memory beside lm-eval, on identical prompts, weights and dtype.

pip install lm-eval==0.4.13
python -m bench.inference                                # this CPU, SmolLM2-135M, samples of each task
python -m bench.inference --model random-7b --device cuda
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch

import harness
from bench.measure import Work, in_new_process, matmul_rate, peak_memory
from harness.backends.local.loading import is_out_of_memory
from harness.core.records import Record
from harness.core.replies import flat
from harness.core.results import Cell, Table
from harness.formats.terminal import print_tables
from harness.runs.store import read_records

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QWEN2_7B = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "vocab_size": 152064}
# One small shape for each architecture, with random weights: --model random-lfm2.
_SHAPE = {"hidden_size": 512, "intermediate_size": 1536, "num_hidden_layers": 8, "vocab_size": 49152, "head_dim": 64}
_SHAPE |= {"num_attention_heads": 8, "num_key_value_heads": 2}
SHAPES: dict[str, dict[str, Any]] = {
    "qwen3": _SHAPE,
    "lfm2": _SHAPE | {"layer_types": ["conv", "conv", "conv", "full_attention"] * 2},
    "qwen3_5_text": _SHAPE | {"linear_num_key_heads": 4, "linear_num_value_heads": 4},
    "gpt_oss": _SHAPE | {"intermediate_size": 512, "num_local_experts": 8, "num_experts_per_tok": 2},
}
EXPLANATION_TOKENS = 96
Options = dict[str, Any]
BATCH_SIZES = {"cpu": (1, 2, 4, 8, 16, 32, 64), "cuda": (8, 16, 32, 64, 128, 256, 512)}


@dataclass(frozen=True)
class Workload:
    task: str
    options: Options
    cpu_items: int  # lm-eval needs hours for whole tasks on a small CPU
    gpu_items: int | None = None


WORKLOADS = {
    "swordsman": Workload("swordsman", {}, 12),
    "swordsman-1-order": Workload("swordsman", {"orders": 1}, 32),
    "george-0-shots": Workload("george-mamidi", {}, 60),
    "george-5-shots": Workload("george-mamidi", {"shots": 5}, 50),
    "george-30-shots": Workload("george-mamidi", {"shots": 30}, 40, 200),
    "flip-likelihood": Workload("flip", {"scoring": "likelihood"}, 48),
    "swordsman-likelihood": Workload("swordsman", {"scoring": "likelihood"}, 12),
    "explanation": Workload("flip-explain", {"max_tokens": EXPLANATION_TOKENS}, 96),
    "explanation-5-shots": Workload("flip-explain", {"max_tokens": EXPLANATION_TOKENS, "shots": 5}, 64),
}


@dataclass(frozen=True)
class Subject:
    model: str
    tokenizer: str
    device: str
    dtype: str
    chat_template: str


@dataclass(frozen=True)
class Trial:
    seconds: float
    memory: float
    tokens: int
    product_seconds: float
    answers: Sequence[Any]  # per request: the labels' log-probabilities, or the text


@cache
def load(subject: Subject) -> tuple[Any, Any]:
    import transformers

    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(subject.tokenizer)
    dtype = getattr(torch, subject.dtype)
    if subject.model == "random-7b":
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model("qwen2", num_attention_heads=28, num_key_value_heads=4, **QWEN2_7B)
        with torch.device(subject.device):
            return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval(), tokenizer
    if (architecture := subject.model.removeprefix("random-")) in SHAPES:
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(architecture, **SHAPES[architecture])
        with torch.device(subject.device):
            return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval(), tokenizer
    two_part = transformers.AutoConfig.from_pretrained(subject.model).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if two_part else transformers.AutoModelForCausalLM
    return kind.from_pretrained(subject.model, dtype=dtype, device_map=subject.device), tokenizer


def run_harness(subject: Subject, task: str, options: Options) -> tuple[Trial, list[Record]]:
    model, tokenizer = load(subject)
    peak_memory(subject.device)
    with tempfile.TemporaryDirectory() as folder, (work := Work(model)).counting():
        options = options | {"output": folder, "chat_template": subject.chat_template}
        run = harness.evaluate(task, model, tokenizer, **options)
        records = read_records(run.path)
    bare = {(r.bare.prompt, *r.options): replace(r, **flat(r.bare.outcome())) for r in records if r.bare}
    records += bare.values()
    answers = [
        [*record.spellings.values()] if record.spellings else record.logprobs or record.text for record in records
    ]
    memory = peak_memory(subject.device)
    return Trial(run.seconds["inference"], memory, work.tokens, work.product_seconds, answers), records


def run_lm_eval(subject: Subject, records: Sequence[Record], batch_size: int) -> Trial:
    from lm_eval.models.huggingface import HFLM

    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    model, tokenizer = load(subject)
    model.tie_weights = lambda: None  # lm-eval calls this, which would overwrite flan-t5's output layer
    lm = HFLM(model, tokenizer=tokenizer, batch_size=batch_size, max_length=8192)
    peak_memory(subject.device)
    started = time.perf_counter()
    with (work := Work(model)).counting():
        answers = ask_lm_eval(lm, records)
    return Trial(time.perf_counter() - started, peak_memory(subject.device), work.tokens, work.product_seconds, answers)


def ask_lm_eval(lm: Any, records: Sequence[Record]) -> list[Any]:
    from lm_eval.api.instance import Instance

    if records[0].labels:
        endings = [record.spellings or record.continuations or () for record in records]
        pairs = [(record.prompt, ending) for record, own in zip(records, endings, strict=True) for ending in own]
        values = iter(lm.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in pairs], disable_tqdm=True))
        return [[next(values)[0] for _ in own] for own in endings]
    until = ["\n\n"] if (records[0].parameters or {}).get("stop_at_blank_line") else []
    decoding = {"until": until, "max_gen_toks": EXPLANATION_TOKENS, "do_sample": False}
    requests = [Instance("generate_until", {}, (record.prompt, decoding), 0) for record in records]
    return list(lm.generate_until(requests, disable_tqdm=True))


def best_batch_size(subject: Subject, records: Sequence[Record]) -> int:
    """Doubles the batch until that clearly stops helping, on a share of the requests."""
    if records[0].labels:
        records = records[: max(len(records) // 5, 8 if subject.device == "cpu" else 128)]
    sizes = BATCH_SIZES[subject.device][0 if records[0].labels else 4 :]
    run_lm_eval(subject, records[:2], 2)
    seconds: dict[int, float] = {}
    for size in sizes:
        try:
            seconds[size] = run_lm_eval(subject, records, size).seconds
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            break
        if seconds[size] > 1.08 * min(seconds.values()) or size >= len(records):
            break
    return min(seconds, key=seconds.__getitem__)


def agreement(ours: Sequence[Any], theirs: Sequence[Any], records: Sequence[Record]) -> tuple[float, float | None]:
    """The share of equal answers, and the largest gap between log-probabilities."""
    if isinstance(theirs[0], str):
        return float(np.mean([(a or "").strip() == b.strip() for a, b in zip(ours, theirs, strict=True)])), None
    first, second = (torch.tensor(answers, dtype=torch.float64) for answers in (ours, theirs))
    if str(records[0].prompt)[-1].isspace():  # lm-eval adds the score of this white space to that of every label
        first, second = first.log_softmax(-1), second.log_softmax(-1)
    return (first.argmax(-1) == second.argmax(-1)).float().mean().item(), (first - second).abs().max().item()


def compare(subject: Subject, name: str, scale: float, seed: int, batch_size: int | None) -> list[Cell]:
    workload = WORKLOADS[name]
    on_cpu = subject.device == "cpu"
    call: Callable[..., Any] = in_new_process if on_cpu else lambda function, *args: function(*args)
    items = workload.cpu_items if on_cpu else workload.gpu_items
    options = workload.options | {"limit": items and round(items * scale), "seed": seed}
    if not on_cpu:  # a GPU's first kernels load slowly; lm-eval warms up in its search for a batch size
        run_harness(subject, workload.task, options | {"limit": 8})
    ours, records = call(run_harness, subject, workload.task, options)
    batch_size = batch_size or call(best_batch_size, subject, records)
    theirs = call(run_lm_eval, subject, records, batch_size)
    same, gap = agreement(ours.answers, theirs.answers, records)
    if subject.dtype == "float32" and (gap or 0) > 1e-3:
        raise SystemExit(f"{name}: the scores differ from lm-eval's by {gap}")
    times = (f"{ours.seconds:.1f}", f"{theirs.seconds:.1f}", batch_size, f"{theirs.seconds / ours.seconds:.2f}x")
    memory = (f"{ours.memory:.2f}", f"{theirs.memory:.2f}")
    work = (f"{theirs.tokens / ours.tokens:.1f}x", ours.product_seconds / ours.seconds if on_cpu else None)
    return [name, len(records), *times, *memory, *work, same, gap and f"{gap:.0e}"]


def parse_options(about: str | None) -> tuple[argparse.Namespace, Subject]:
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {', '.join(WORKLOADS)}")
    parser.add_argument("--model", default=SMALL_MODEL, help=f"a name, or random- and one of 7b, {', '.join(SHAPES)}")
    parser.add_argument("--tokenizer", help="default: the model's; SmolLM2's for random weights")
    parser.add_argument("--device", default="cpu", choices=BATCH_SIZES)
    parser.add_argument("--dtype", help="default: float32 on a CPU, bfloat16 on a GPU")
    parser.add_argument("--chat-template", default="auto", choices=("auto", "off"))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sample sizes")
    parser.add_argument("--batch-size", type=int, help="lm-eval's (default: the best, found by a search)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    tokenizer = options.tokenizer or (SMALL_MODEL if options.model.startswith("random-") else options.model)
    dtype = options.dtype or ("float32" if options.device == "cpu" else "bfloat16")
    return options, Subject(options.model, tokenizer, options.device, dtype, options.chat_template)


def main() -> None:
    options, subject = parse_options(__doc__)
    rate = matmul_rate(subject.device, subject.dtype)
    rows = []
    for name in options.workloads or WORKLOADS:
        rows.append(compare(subject, name, options.scale, options.seed, options.batch_size))
        print(*rows[-1], flush=True)
    names = ["requests", "harness s", "lm-eval s", "its batch", "ratio", "harness GiB", "lm-eval GiB", "fewer tokens"]
    columns: Any = {"workload": "text"} | dict.fromkeys(names, "count")
    columns |= {"in products": "percent", "same answer": "percent", "largest gap": "number"}
    title = f"{subject.model} on {subject.device} in {subject.dtype}; matrix products: {rate / 1e9:,.0f} GFLOP/s"
    print_tables([Table("inference", title, columns, rows)])


if __name__ == "__main__":
    main()

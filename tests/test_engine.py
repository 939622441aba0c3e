"""The prefix tree and padded batches against one-at-a-time forward passes."""

from functools import cache

import numpy as np
import pytest
import tiny_models
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import ARCHITECTURES, plain_logprob

from harness import HarnessError
from harness.backends.local import attention, kernels
from harness.backends.local.encoding import Query
from harness.backends.local.engine import Engine
from harness.backends.local.forks import ForkedPasses
from harness.backends.local.generation import generate
from harness.backends.local.passes import TREE_MODEL_TYPES, PaddedPasses
from harness.backends.local.tree import NO_TOKENS, Branch, lay_out
from harness.backends.local.writing import Decoding, Writer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def build(*arguments, **changes):
    return tiny_models.build(*arguments, **changes).to(DEVICE)


def overlapping_queries():
    """A shared root, dialogues, rotations, a repeat, a prefix and a stranger; most are longer than the window."""
    rng = np.random.default_rng(0)

    def tokens(count):
        return rng.integers(4, 1000, count, dtype=np.int32)

    root = tokens(30)
    dialogues = [np.r_[root, tokens(length)] for length in (3, 110)]
    contexts = [np.r_[dialogue, tokens(length)] for dialogue in dialogues for length in (5, 40)]
    return [Query(context, ((5,), (6,), (7, 8, 9))) for context in (*contexts, contexts[0], root, tokens(2))]


def reference(model, queries):
    return np.array([[plain_logprob(model, query.context, label) for label in query.labels] for query in queries])


def scores(engine, queries):
    return np.array([values for _, values in sorted(engine.logprobs(queries))])


def greedy(model, prompt, steps):
    written = []
    while len(written) < steps and 2 not in written:
        ids = torch.tensor([[*prompt, *written]], device=DEVICE)
        inputs = {"input_ids": ids}
        if model.config.is_encoder_decoder:
            inputs = {"input_ids": ids[:, : len(prompt)], "decoder_input_ids": ids.new_tensor([[0, *written]])}
        with torch.no_grad():
            written.append(model(**inputs).logits[0, -1].argmax().item())
    return [token for token in written if token != 2]


def test_every_packed_architecture_is_proved_here():
    assert ARCHITECTURES.keys() >= TREE_MODEL_TYPES


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_scores_equal_the_plain_forward_pass(architecture):
    model, queries = build(architecture), overlapping_queries()
    expected = reference(model, queries)
    engine = Engine(model)
    # transformers' Mamba drops its state when it is given several tokens at once.
    unshared = architecture in ("t5", "mamba")
    assert engine.passes.name == ("tree" if architecture in TREE_MODEL_TYPES else "padded" if unshared else "forked")
    # Forks are for families that nobody has listed, so they are proved on the listed ones too.
    kinds = {type(engine.passes), PaddedPasses, *([] if unshared or engine._rope_switch else [ForkedPasses])}
    for passes in [kind(model, engine.passes.swaps) for kind in kinds]:
        for engine.budget in (60, 1024):
            engine.passes = passes
            assert np.abs(scores(engine, queries) - expected).max() < 1e-4


@pytest.mark.parametrize(
    "architecture",
    [
        "llama",
        "gemma2",
        "mistral",
        "gpt2",
        "opt",
        "bloom",
        "rwkv",
        "lfm2",
        "gpt_oss",
        "deepseek_v3",
        "gemma3n_text",
        "t5",
    ],
)
def test_batched_generation_equals_greedy_decoding_whatever_the_checkpoint_asks(architecture):
    model, tokenizer = build(architecture), tiny_models.tokenizer()
    model.generation_config.update(do_sample=True, temperature=5.0, repetition_penalty=9.0, no_repeat_ngram_size=1)
    engine, prompts = Engine(model), [query.context for query in overlapping_queries()[::2]]
    expected = [tokenizer.decode(greedy(model, prompt.tolist(), 6)) for prompt in prompts]
    for rows in (4, 3, 1):  # with no prefix in common, with one, and with all of the prompt
        replies = dict(generate(engine, tokenizer, prompts[:rows], Decoding(6, 0, None, False)))
        assert [replies[i].text for i in range(rows)] == expected[:rows]
    assert model.generation_config.repetition_penalty == 9


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "gpt_oss"])
def test_every_step_after_a_prefix_that_is_stored_once_has_the_plain_logits(architecture, monkeypatch):
    """The window slides off the prefix, the cache grows, and ended rows leave it."""
    model, steps, rng = build(architecture), [], np.random.default_rng(2)
    root = rng.integers(4, 1000, 9)
    prompts = [np.r_[root, rng.integers(4, 1000, own)].astype(np.int32) for own in (0, 1, 3, 20)]
    step = Writer.step

    def watched(writer, rows, logits):
        writer.limits = [4 if len(prompt) > 20 else 40 for prompt in writer.prompts]
        going = [(row, own) for row, own in zip(rows, logits, strict=True) if row not in writer.replies]
        steps.extend(([*writer.prompts[row], *writer.written[row]], own) for row, own in going)
        return step(writer, rows, logits)

    monkeypatch.setattr(Writer, "step", watched)
    list(generate(Engine(model), tiny_models.tokenizer(), prompts, Decoding(40, 1.0, 0, False)))
    assert max(len(tokens) for tokens, _ in steps) > 45
    for tokens, logits in steps[::5]:
        with torch.no_grad():
            assert (model(torch.tensor([tokens], device=DEVICE)).logits[0, -1] - logits).abs().max() < 1e-4


@pytest.mark.parametrize("architecture", ["gpt2", "lfm2"])
def test_rows_that_end_at_different_times_do_not_disturb_the_rest(architecture):
    limit = {"n_positions" if architecture == "gpt2" else "max_position_embeddings": 146}
    model, tokenizer = build(architecture, **limit), tiny_models.tokenizer()
    prompts = [query.context for query in overlapping_queries()[1:4]] + [np.array([9, 8], dtype=np.int32)]
    replies = dict(generate(Engine(model), tokenizer, prompts, Decoding(80, 0, None, False)))
    assert replies[2].status == "too_long"
    for index, room in ((0, 74), (1, 2), (3, 80)):
        assert replies[index].text == tokenizer.decode(greedy(model, prompts[index].tolist(), room))
        assert replies[index].cut_off


def test_a_sample_depends_on_the_seed_and_not_on_the_batch():
    engine, prompts = Engine(build()), [query.context for query in overlapping_queries()]

    def first(batch, seed):
        return dict(generate(engine, tiny_models.tokenizer(), batch, Decoding(8, 0.7, seed, False)))[0].text

    assert first(prompts, 1) == first(prompts[:1], 1) != first(prompts, 2)


@pytest.mark.parametrize("architecture", ["llama", "gemma3_text"])
def test_long_prompts_in_large_blocks(architecture):
    model, root = build(architecture), np.random.default_rng(1).integers(4, 1000, 600, dtype=np.int32)
    queries = [Query(np.r_[root, query.context], query.labels) for query in overlapping_queries()[:4]]
    assert np.abs(scores(Engine(model), queries) - reference(model, queries)).max() < 1e-4


@pytest.mark.skipif(DEVICE != "cpu" or not torch.backends.mkldnn.is_available(), reason="needs oneDNN on the CPU")
@pytest.mark.parametrize("architecture", ["llama", "gpt2", "qwen2"])
def test_each_kind_of_processor_gets_its_own_products_and_the_same_scores(architecture, monkeypatch):
    model, root = build(architecture), np.random.default_rng(1).integers(4, 1000, 600, dtype=np.int32)
    queries = [Query(np.r_[root, query.context], query.labels) for query in overlapping_queries()[:2]]
    processors = {
        ("Apple M2", "DEFAULT"): set(),
        ("AMD EPYC 7763", "AVX2"): {"transposed products"},
        ("Intel Xeon", "AVX512"): {"oneDNN products"},
        ("AMD EPYC 9B45", "AVX512"): {"oneDNN products", "oneDNN attention"},
    }
    helps = kernels._onednn_attention_helps.__wrapped__
    for (name, capability), expected in processors.items():
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", capability.__str__)
        monkeypatch.setattr(torch.cpu, "get_capabilities", {"cpu_name": name}.copy, raising=False)
        monkeypatch.setattr(kernels, "_onednn_attention_helps", cache(helps))
        engine = Engine(model)
        assert {*engine.path["kernels"]} - {"lean rotary", "fused GELU"} == expected
        assert np.abs(scores(engine, queries) - reference(model, queries)).max() < 1e-4


def test_long_rope_scores_do_not_depend_on_longer_neighbours():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 100.0}
    model, queries = build("phi3", rope_parameters=rope, original_max_position_embeddings=64), overlapping_queries()
    assert np.abs(scores(Engine(model), queries) - reference(model, queries)).max() < 1e-4


def test_a_packed_pass_that_disagrees_at_load_is_not_used(monkeypatch):
    monkeypatch.setattr(attention, "additive", lambda visible, dtype: torch.zeros_like(visible, dtype=dtype))
    for dtype in (torch.float32, torch.bfloat16):
        assert Engine(build().to(dtype)).passes.name == "forked"


def test_a_model_that_drops_a_part_of_its_state_is_not_forked(monkeypatch):
    from transformers.cache_utils import Cache

    monkeypatch.setattr(Engine, "agrees", lambda *_: True)  # as rounding might, in half precision
    assert Engine(build("qwen3_5_text")).passes.name == "forked"
    monkeypatch.setattr(Cache, "get_recurrent_state", lambda *_, **__: None)
    assert Engine(build("qwen3_5_text")).passes.name == "padded"


@pytest.mark.parametrize("architecture", ["lfm2", "qwen3_5_text"])
def test_forks_compute_a_long_prefix_once(architecture):
    engine, computed = Engine(build(architecture)), []
    root = np.random.default_rng(1).integers(4, 1000, 300, dtype=np.int32)
    queries = [Query(np.r_[root, [9 + n] * 5].astype(np.int32), ((5,), (6, 7))) for n in range(20)]
    expected = reference(engine.model, queries[:2])
    engine.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: computed.append(ids[0].numel()))
    assert np.abs(scores(engine, queries)[:2] - expected).max() < 1e-4
    assert sum(computed) == 300 + 20 * 6


@pytest.fixture(scope="module")
def hybrid():
    return Engine(build("lfm2"))


@settings(max_examples=15)
@given(
    st.lists(st.lists(st.sampled_from([3, 7, 20]), min_size=1, max_size=4), min_size=1, max_size=8), st.integers(8, 99)
)
def test_forks_give_the_plain_scores_however_prompts_overlap(hybrid, paths, budget):
    hybrid.budget = budget
    contexts = [np.concatenate([np.arange(n, dtype=np.int32) + 10 * n for n in path]) for path in paths]
    queries = [Query(context, ((5,), (30, 31), (30, 32, 33))) for context in contexts]
    assert np.abs(scores(hybrid, queries) - reference(hybrid.model, queries)).max() < 1e-4


def test_half_precision_models_give_float32_logits():
    engine = Engine(build().to(torch.bfloat16))
    _, logits = engine.passes.logits([Branch(overlapping_queries()[0].context)], 1024)
    assert engine.passes.name == "tree"
    assert logits.dtype == torch.float32
    assert len(logits.unique()) > 1.2 * len(logits.bfloat16().unique())


@pytest.mark.parametrize(("architecture", "forks"), [("llama", 0), ("bloom", 1)])
def test_the_head_runs_only_where_a_label_is_read(architecture, forks):
    engine, rows = Engine(build(architecture)), []
    engine.model.lm_head.register_forward_hook(lambda _, __, logits: rows.append(logits.shape[:-1].numel()))
    scores(engine, [Query(query.context, ((5,), (6,))) for query in overlapping_queries()])
    assert sum(rows) == 7 + forks


def test_each_distinct_prefix_is_computed_once_across_passes():
    engine, computed = Engine(build()), []
    engine.budget = 50
    engine.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: computed.append(ids[0].numel()))
    queries = [Query(query.context, ((5,),)) for query in overlapping_queries()[:4]]
    scores(engine, queries)
    assert sum(computed) == len({tuple(q.context[: end + 1]) for q in queries for end in range(len(q.context))})


@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_running_out_of_memory_shrinks_the_pass_and_goes_on(architecture):
    model, queries = build(architecture), overlapping_queries()
    expected, engine, most = reference(model, queries), Engine(model), [190]

    def exhaust(_, states):
        if states[0].shape[:2].numel() > most[0]:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model.lm_head.register_forward_pre_hook(exhaust)
    assert np.abs(scores(engine, queries) - expected).max() < 1e-4
    assert engine.budget < 1024
    most[0] = 0
    with pytest.raises(HarnessError, match="Out of memory on a single prompt"):
        scores(engine, queries)


def test_a_model_spread_by_accelerate_scores_the_same(tmp_path):
    from accelerate import dispatch_model

    model, queries = build().cpu(), overlapping_queries()
    expected = reference(model, queries)
    first = 0 if DEVICE == "cuda" else "cpu"
    places = dict.fromkeys(["model.embed_tokens", "model.layers.0", "model.rotary_emb", "model.norm"], first)
    engine = Engine(dispatch_model(model, places | {"model.layers.1": "disk", "lm_head": "disk"}, offload_dir=tmp_path))
    assert engine.passes.name == "tree"
    assert np.abs(scores(engine, queries) - expected).max() < 1e-4


@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 2), min_size=2, max_size=9), st.integers(1, 2)), min_size=1, max_size=12
    ),
    st.integers(1, 60),
)
def test_every_read_in_a_layout_sees_exactly_its_own_prefix(sequences, budget):
    branches = [Branch(np.array(tokens, dtype=np.int32), reads) for tokens, reads in sorted(sequences)]
    previous = NO_TOKENS
    while branches:
        layout = lay_out(branches, previous, budget)
        by_slot, reads = np.r_[previous[: layout.carried], layout.tokens], iter(layout.reads + layout.carried)
        laid, branches = branches[: len(layout.paths)], branches[len(layout.paths) :]
        for branch in laid:
            for length in range(len(branch.tokens) - branch.reads + 1, len(branch.tokens) + 1):
                slot = next(reads)
                seen = [*layout.ancestors(slot), slot]
                assert slot >= layout.carried
                assert by_slot[seen].tolist() == branch.tokens[:length].tolist()
                assert layout.positions[seen].tolist() == list(range(length))
        previous = laid[-1].tokens

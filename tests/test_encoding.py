"""Which tokens the model sees, and which are scored."""

from os.path import commonprefix

import pytest
import tiny_models
from conftest import need_model
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import CHATML, tokenizer
from transformers import AutoTokenizer

from harness import InputError
from harness.backends.local.encoding import Encoder

TOKENIZERS = {style: tokenizer(style) for style in ("bytes", "pieces")}


def ask(tokenizer, prompt, labels="AB", *, chat=False, encoder_decoder=False):
    encoder = Encoder(tokenizer, chat=chat, encoder_decoder=encoder_decoder)
    text = encoder.text_before_label([{"role": "user", "content": prompt}])
    continuations = encoder.continuations(text, labels, bare=False)
    return text, continuations, encoder.queries([text], [continuations], bare=False)[0]


@pytest.mark.parametrize("style", TOKENIZERS)
@given(st.lists(st.sampled_from(["the", " ", "er", "\n", "Answer", ":", "a", "ing", " the"]), min_size=1, max_size=40))
def test_context_and_label_are_the_tokens_of_the_joined_text(style, pieces):
    prompt, encode = "Say" + "".join(pieces), TOKENIZERS[style].encode
    _, continuations, query = ask(TOKENIZERS[style], prompt, ("A", "yes", "no", "1"))
    joined = [encode(prompt + continuation) for continuation in continuations]
    assert [[*query.context, *label] for label in query.labels] == joined
    assert query.context.tolist() == commonprefix([encode(prompt), *joined])


def test_a_trailing_space_merges_into_the_label():
    gpt2 = AutoTokenizer.from_pretrained(need_model("openai-community/gpt2"))
    for prompt, continuations in (("Answer:", (" A", " B")), ("Answer: ", ("A", "B"))):
        _, scored, query = ask(gpt2, prompt)
        assert scored == continuations
        assert gpt2.decode(query.context) == "Answer:"
        assert [gpt2.convert_ids_to_tokens(list(label)) for label in query.labels] == [["ĠA"], ["ĠB"]]


def test_no_space_follows_a_chat_header_or_a_chinese_colon():
    assert ask(tokenizer(), "Answer:", chat=True)[1] == ask(tokenizer(), "答案：")[1] == ("A", "B")


@pytest.mark.parametrize(
    ("turn", "opening", "ending", "continuations"),
    [
        ("[/INST] {{ m.content }}", "[/INST]", "Q[/INST]", (" A", " B")),
        ("<|bot|>{{ m.content }}", "<|bot|>", "Q<|bot|>", ("A", "B")),
        ("<bot><final>{{ m.content }}", "<bot>", "Q<bot><final>", ("A", "B")),
        ("<bot>{{ m.content }}", "<bot><think>\n", "<think>\n\n</think>\n\n", ("A", "B")),
        ("<bot>{{ m.content }}", "<bot>{% if enable_thinking is false %}<off>{% endif %}", "<bot><off>", ("A", "B")),
    ],
)
def test_the_label_stands_where_the_template_puts_an_answer(turn, opening, ending, continuations):
    template = (
        "{% for m in messages %}{% if m.role == 'user' %}{{ m.content }}{% else %}" + turn + "{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}" + opening + "{% endif %}"
    )
    text, scored, _ = ask(tokenizer(chat_template=template), "Q", chat=True)
    assert text.endswith(ending)
    assert scored == continuations


@pytest.mark.parametrize(("frame", "chat", "count"), [("<s> $A", False, 1), ("<s> $A", True, 1), ("$A", False, 0)])
def test_the_start_token_appears_as_the_tokenizer_specifies(frame, chat, count):
    assert ask(tokenizer(frame=frame), "Answer:", chat=chat)[2].context.tolist().count(1) == count


def test_only_an_encoder_sees_an_end_token_and_no_label_gains_one():
    closing = tokenizer(frame="$A <|end|>")
    assert 2 not in ask(closing, "Answer:")[2].context
    query = ask(closing, "Answer:", encoder_decoder=True)[2]
    assert query.context[-1] == 2
    assert [closing.decode(label) for label in query.labels] == ["A", "B"]


def test_the_date_in_a_chat_template_is_pinned():
    dated = tokenizer(chat_template="{{ strftime_now('%d %b %Y') }}" + CHATML)
    assert ask(dated, "Q", chat=True)[0].startswith("01 Jan 2025")


def test_labels_that_the_tokenizer_cannot_write_are_refused():
    with pytest.raises(InputError, match="cannot write the labels"):
        ask(tiny_models.tokenizer("pieces"), "Answer:", "是否")

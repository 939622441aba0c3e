"""Reading a label from a written reply."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.backends.thinking import split_reasoning
from harness.scoring.answers import read_answer, read_follow_up

OPTIONS = ["A quiet evening suits her.", "He is tired.", "他不想去", "The shop is closed."]
HARD = [json.loads(line) for line in Path(__file__).with_name("replies.jsonl").read_text("utf-8").splitlines()]

# None means that the model is asked what it answered.
LETTERS = {
    "B": [
        "B", "b", "B.", " B\n", "(B)", "[B]", "**B**", "**B.**", "`B`", '"B"', "“B”", "Ｂ", "（Ｂ）", "【B】", "B)", "b)",
        "$B$", r"\boxed{B}", r"$\boxed{\text{B}}$", "<answer>B</answer>", '{"answer": "B"}', "### B", "Option B",
        "Answer: B", "answer: b", "ANSWER:B", "**Answer:** B", "Answer:\n\nB", "The answer is B.", "The answer is: (B)",
        "The correct answer is **B**", "Answer: B because it's a hint.", "Answer: B. She is a tired woman, I'd say.",
        "答案是B", "答案：B", "答案为B。", "答案是 B，因为他累了。", "正确答案是选项B", "B。", "Antwort: B", "정답: B",
        "B. He is tired.", "B: he is tired", "B - He is tired.", "He is tired.", "**B. He is tired.**\n\nHe yawns.",
        "The answer is B. He is tired.", "He yawns, which is a hint.\nAnswer: B",
    ],
    "A": ["A", "A.", "a", "Answer: A", "A. A quiet evening suits her.", "答案是A", "A quiet evening suits her."],
    "C": ["C. 他不想去", "他不想去。", "答案：C、他不想去"],
    None: [
        "", "  ", "E", "Answer: E", "Because he is.", "Don't know.", "Absolutely", "A good question.", "A man is tired.",
        "The answer is a matter of taste.", "The answer is A matter of taste.", "Answer: Basically unclear",
        "A or B", "A, B", "A and B", "A/B", "A B", "AB", "Answer: A or B", "The answer is (A) and (C).", "答案是A或B",
        "答案：A、B", "A. one\nB. two\nC. three\nD. four", "Both B and C are possible.", "A. He is tired.",
        "Answer: D. He is tired.", "The answer is not B.", "It is not B.", "B is wrong.", "不是B", "不选B",
        "I cannot choose.", "She needs a plan B.", "Vitamin C helps.", "B-movies are fun.", "D.C. is a city.",
        "A. Wait, it could be B.", "Answer: A. Actually, it is B.", "Option A is too literal.", "Answer: A. No: (b).",
        "Option B says he is worn out, which", "The answer: A, B, C or D.", "A?", "A. This one is too literal.",
        "Answer C: does not fit\nHe is tired.", "Answer C: does not fit", "Wrong answer: C", "Answer: A\nhmmassistantfinalB",
        "He yawns.\nWhat does Bo mean?\nAnswer: C",
    ],
}  # fmt: skip
DIGITS = {
    "2": ["2", "2)", "(2)", "２", "Answer: 2", "The answer is 2.", "Option 2", "2) He is tired.", "答案是2"],
    None: ["12", "2.5", "Answer: 21", "He has 2 children.", "It is 2 hours late.", "1 or 2", "5", "1) He is tired."],
}
GRADES = {
    "2": ["2", "Score: 2", "2/5", "Score: 2 out of 5.", "2分", "评分：2", "Score: 2. It misses the point."],
    None: ["Score: 2. To score 4, it would need more.", "2-3", "2.5", "2,5", "2/10", "Between 2 and 3."],
}
YES_NO = {
    "yes": ["yes", "Yes.", "YES!", "**Yes**", '"yes"', "Yes, he does not mind.", "Answer: yes", "Yes - he knows."],
    "no": ["no", "No.", "No, she is not.", "The answer is no.", r"\boxed{no}"],
    None: [
        "", "No doubt", "No one knows.", "No-one knows.", "Nothing", "Yesterday", "Not sure", "yes or no", "Yes/No",
        "Yes and no.", "The answer is yes or no.", "There is no way to tell.", "It does not mean yes.", "Yes. No.",
        "Maybe", "He said yes to lunch.", "No idea.", "I can't say it means no.", "Answer: no\nAnswer: yes",
    ],
}  # fmt: skip
CHINESE = {
    "是": ["是", "是的。", "答案：是"],
    "否": ["否", "不是", "答案是：否"],
    None: ["是否", "这是问题", "是或否", "不，是的"],
}
FOLLOW_UPS = {
    "B": [
        "B",
        "I said B.",
        "My answer was B",
        "答えはBです。",
        "Was it A?\nNo.\nB",
        "<x>A</x>Answer: B",
        "B\nA is wrong.",
    ],
    None: ["Not B.", "不是B", "A or B", "A\nB", "A good question.", "I need a hint.", "B?", "Sorry."],
}


def cases(table):
    return [(reply, label) for label, replies in table.items() for reply in replies]


@pytest.mark.parametrize(
    ("table", "labels", "options"),
    [
        (LETTERS, "ABCD", OPTIONS),
        (DIGITS, "1234", OPTIONS),
        (GRADES, "12345", "12345"),
        (YES_NO, ("yes", "no"), ("yes", "no")),
        (CHINESE, "是否", "是否"),
    ],
)
def test_only_plain_answers_are_read(table, labels, options):
    assert [(reply, read_answer(reply, labels, options)) for reply, _ in cases(table)] == cases(table)


def test_follow_ups():
    assert [(reply, read_follow_up(reply, "ABCD", OPTIONS)) for reply, _ in cases(FOLLOW_UPS)] == cases(FOLLOW_UPS)


@pytest.mark.parametrize("case", HARD, ids=range(len(HARD)))
def test_no_hard_reply_is_read_as_another_label(case):
    reply, labels, options = split_reasoning(case["reply"])[1], case["labels"], case["options"]
    found = {read_answer(reply, labels, options, reasoned=reasoned) for reasoned in (False, True)}
    assert found | {read_follow_up(reply, labels, options)} <= {case["answer"], None}


@given(
    st.text(max_size=40),
    st.text(" \n.,:;*>)", min_size=1, max_size=3),
    st.sampled_from(["", "Answer: ", "The final answer is ", "答案："]),
    st.permutations("ABCD"),
)
def test_a_reply_that_names_two_labels_is_never_read(between, gap, cue, labels):
    assert read_answer(f"{cue}{labels[0]}{gap}{between} {gap}{cue}{labels[1]}", "ABCD", OPTIONS) is None


@given(st.lists(st.from_regex(r"[A-Da-d][a-z]{2,8}", fullmatch=True), max_size=8), st.sampled_from(["", "Answer: "]))
def test_initials_are_never_answers(words, cue):
    assert read_answer(cue + " ".join(words), "ABCD", OPTIONS) is None


@pytest.mark.parametrize(
    ("reply", "prompt", "parts"),
    [
        ("B", "", (None, "B")),
        ("<think>Answer: A</think>\nB", "", ("Answer: A", "B")),
        ("Answer: A</think>B", "<think>\n", ("Answer: A", "B")),
        ("<think>Answer: A", "", ("Answer: A", None)),
        ("Answer: A", "<think>\n", ("Answer: A", None)),
    ],
)
def test_thinking_is_set_apart(reply, prompt, parts):
    assert split_reasoning(reply, prompt) == parts


def test_follow_ups_in_words_and_grades():
    words = {"I said no.": "no", "No idea.": None, "A piano.": None, "He said yes to lunch.": None}
    grades = {"I gave it a 4.": "4", "It was 4.7": None, "I said 4/10": None}
    assert {reply: read_follow_up(reply, ("yes", "no"), ("yes", "no")) for reply in words} == words
    assert {reply: read_follow_up(reply, "12345", "12345") for reply in grades} == grades

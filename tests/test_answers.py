"""Reading a label from a written reply."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.backends.thinking import split_reasoning
from harness.scoring.answers import read_answer

OPTIONS = ["A quiet evening suits her.", "He is tired.", "他不想去", "The shop is closed."]

LETTERS = {
    "B": [
        "B", "b", "B.", " B\n", "(B)", "[B]", "**B**", "**B.**", "`B`", '"B"', "“B”", "Ｂ", "（Ｂ）", "【B】", "B)", "b)",
        "$B$", r"\boxed{B}", r"$\boxed{\text{B}}$", r"\(\mathbf{B}\)", "<answer>B</answer>", '{"answer": "B"}',
        "Answer: B", "answer: b", "ANSWER:B", "**Answer:** B", "Answer:\n\nB", "The answer is B.", "The answer is: (B)",
        "The correct answer is **B**", "The best option is B because it fits.", "The answer would be option B.",
        "I choose B.", "I think it's B.", "Option B", "Option B is the best reading.", "B is correct.", "### B",
        "答案是B", "答案：B", "答案为B。", "答案是 B，因为他累了。", "正确答案是选项B", "我选B", "选B。", "我认为是B", "B。", "B选项",
        "B. He is tired.", "B: he is tired", "B He is tired.", "B - He is tired.", "He is tired.", "Answer: He is tired.",
        "The answer is B. He is tired.", "B\n\nOption A is wrong because she likes parties.",
        "The answer is A. No, wait. The answer is B.", "A is tempting, but the answer is B.",
        "A person who says this is worn out. Answer: B", "Answer: B, A is too literal.", "不选A，选B",
        "A. too literal\nB. fits\nC. no\nD. no\nFinal answer: B", "Die Antwort ist B.", "정답은 (B)입니다.",
        "The answer is B. The wrong answer is C.", "Answer: B. A tired man would say so.",
    ],
    "A": [
        "A", "A.", "a", "Answer: A", "The answer is A because it fits.", "A. A quiet evening suits her.", "答案是A",
        "A quiet evening suits her.", "Answer: A quiet evening suits her.", "A is correct.", "(A) is right",
    ],
    "C": ["C. 他不想去", "他不想去。", "答案：C、他不想去"],
    None: [
        "", "  ", "E", "Answer: E", "Because he is.", "Don't know.", "Absolutely", "A good question.", "A man is tired.",
        "The answer is a matter of taste.", "The answer is A matter of taste.", "Answer: Basically unclear",
        "A or B", "A, B", "A and B", "A/B", "A B", "AB", "Answer: A or B", "The answer is (A) and (C).", "答案是A或B",
        "答案：A、B", "A. one\nB. two\nC. three\nD. four", "Both B and C are possible.", "A. He is tired.",
        "Answer: D. He is tired.", "The answer is not B.", "It is not B.", "B is wrong.", "不是B", "不选B",
        "I cannot choose.", "She needs a plan B.", "Vitamin C helps.", "B-movies are fun.", "D.C. is a city.",
        "A. Wait, it could be B.", "Answer: A. Actually, it is B.", "Option A is too literal.",
        "Option B says he is worn out, which", "The answer: A, B, C or D.", "A?",
    ],
}  # fmt: skip
DIGITS = {
    "2": [
        "2",
        "2)",
        "(2)",
        "２",
        "Answer: 2",
        "The answer is 2.",
        "Option 2",
        "2) He is tired.",
        "答案是2",
        "答案是第2项",
    ],
    None: ["12", "2.5", "Answer: 21", "He has 2 children.", "It is 2 hours late.", "1 or 2", "5", "1) He is tired."],
}
YES_NO = {
    "yes": [
        "yes", "Yes.", "YES!", "**Yes**", '"yes"', "Yes, he does.", "Answer: yes", "The reply means yes.", "是", "是的。",
        'The response implies "yes".', "No doubt, the answer is yes.", "Yes - he has no objection.", "答案：是", "答案是是",
        'The implied meaning is "yes" because he agrees.', "Yes, there is no problem.", "Answer: no\nAnswer: yes",
    ],
    "no": [
        "no", "No.", "No, she is not.", "The answer is no.", "It means no, since he is busy.", "否", "不是", "答案是否",
        "答案是：否", "It is a no.", r"\boxed{no}", "Yes or no? The answer is no.", "答案是“否”。", "意思是否定的。",
    ],
    None: [
        "", "No doubt", "No doubt about it.", "No one knows.", "Nothing", "Yesterday", "Not sure", "yes or no", "Yes/No",
        "Yes and no.", "The answer is yes or no.", "There is no way to tell.", "It does not mean yes.", "Yes. No.",
        "Maybe", "是否", "这是一个问题", "答案是：不确定", "不知道", "是或否", "He said yes to lunch.", "No idea.",
        'It could be "yes" or "no".', "I can't say it means no.", "不，是的",
    ],
}  # fmt: skip


def cases(table):
    return [(reply, label) for label, replies in table.items() for reply in replies]


@pytest.mark.parametrize(("reply", "label"), cases(LETTERS))
def test_letters(reply, label):
    assert read_answer(reply, "ABCD", OPTIONS) == label


@pytest.mark.parametrize(("reply", "label"), cases(DIGITS))
def test_digits(reply, label):
    assert read_answer(reply, "1234", OPTIONS) == label


@pytest.mark.parametrize(("reply", "label"), cases(YES_NO))
def test_yes_and_no(reply, label):
    assert read_answer(reply, ("yes", "no"), ("yes", "no")) == label
    assert read_answer(reply, "是否", "是否") == {"yes": "是", "no": "否", None: None}[label]


@given(
    st.text(max_size=60),
    st.sampled_from(["Answer: ", "The final answer is ", "答案：", "答案是"]),
    st.sampled_from(["{}", "**{}**", "({})", "“{}”", r"\boxed{{{}}}", "{}."]),
    st.sampled_from("ABCD"),
)
def test_the_last_explicit_answer_wins_whatever_came_before(before, cue, dress, label):
    assert read_answer(f"{before}\n{cue}{dress.format(label)}", "ABCD", OPTIONS) == label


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

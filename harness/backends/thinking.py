"""Sets a reply's thinking apart from its answer."""

# How thinking opens and closes, by model family.
_THINKING = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}


def split_reasoning(reply: str, prompt: str = "") -> tuple[str | None, str | None]:
    """The thinking and the answer. The answer is None if the thinking, which a prompt may open, never closes."""
    for opener, closer in _THINKING.items():
        thinking, closed, answer = reply.rpartition(closer)
        if opener in answer or (not closed and prompt.rstrip().endswith(opener)):
            return reply.replace(opener, "").strip(), None
        if closed:
            return thinking.replace(opener, "").strip() or None, answer.strip()
    return None, reply

"""Telling a response's reasoning, and the words that announce its answer, from the answer."""

import re

OPEN, CLOSE = "<think>", "</think>"
REASONING_TOKENS = 4096  # that a model gets by default, once it is seen to reason
# The special tokens with which Magistral, Gemma 4 and gpt-oss mark the same.
OTHER_MARKS = {
    "[THINK]": OPEN,
    "[/THINK]": CLOSE,
    "<|channel>thought": OPEN,
    "<channel|>": CLOSE,
    "<|channel|>analysis<|message|>": OPEN,
    "<|end|><|start|>assistant<|channel|>final<|message|>": CLOSE,
    "<|channel|>final<|message|>": "",
}
# A line with no letter or digit, an opening code fence, or one that only announces the answer.
_LEAD_IN = re.compile(
    r"[\W_]*|\s*```\w+\s*|.*[:：][\s*_]*|[\W_]*(the )?(final |correct )?answer( is)?[\W_]*",
    re.IGNORECASE,
)


def with_think_tags(text: str) -> str:
    for mark, tag in OTHER_MARKS.items():
        text = text.replace(mark, tag)
    return text


def reasoning_end(response: str) -> int | None:
    """Where the text after the reasoning starts: 0 if there is none, and None if it is cut off.

    A response may lack the opening tag, if a server's chat template has put it into the prompt.
    """
    opened, closed = response.rfind(OPEN), response.rfind(CLOSE)
    if opened > closed:
        return None
    return closed + len(CLOSE) if closed >= 0 else 0


def answer_start(response: str) -> int | None:
    """Where the first line of the answer starts, if the response has come so far."""
    if (start := reasoning_end(response)) is None:
        return None
    for line in response[start:].split("\n"):
        if not _LEAD_IN.fullmatch(line):
            return start + len(line) - len(line.lstrip())
        start += len(line) + 1
    return None

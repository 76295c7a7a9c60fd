"""How a response is generated, where its answer starts, and where it ends."""

import re
from dataclasses import dataclass
from typing import Literal

from posbias.files import digest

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


@dataclass(frozen=True)
class Decoding:
    """Greedy: the plain argmax, whatever the checkpoint's own defaults."""

    max_new_tokens: int
    # Generation ends once one of these follows some text. It stays in the response.
    stop: tuple[str, ...] = ()

    def is_finished(self, response: str) -> bool:
        return self.end_of(response) is not None

    def end_of(self, response: str) -> int | None:
        """Just after the first stop text that counts."""
        if (start := self._stops_count_from(response)) is None:
            return None
        ends = [at + len(stop) for stop in self.stop if (at := response.find(stop, start)) >= 0]
        return min(ends, default=None)

    def _stops_count_from(self, response: str) -> int | None:
        return len(response) - len(response.lstrip())


@dataclass(frozen=True)
class UntilAnswered(Decoding):
    """A stop text counts only in the answer: not in reasoning, nor after "The answer is:".

    Reasoning stays in the response, between <think> and </think> whatever the model's own marks.
    """

    # Stored answers are keyed by a decoding's fields, so `Decoding` itself can gain none.
    until_answered: Literal[True] = True

    def _stops_count_from(self, response: str) -> int | None:
        return answer_start(response)


@dataclass(frozen=True, kw_only=True)
class Sampled(Decoding):
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float = 1.0  # on the prompt's tokens too
    seed: int

    def seed_for(self, prompt: object) -> int:
        return int(digest([self.seed, prompt]), 16) % 2**31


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

"""A question on a long document, and the cutting that its benchmark prescribes."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from posbias.errors import InputError
from posbias.models.encoding import PromptEncoder

MOST_CHARACTERS_A_TOKEN = 20  # bounds the search in a book-length document


class CutPrompt(NamedTuple):
    prompt: str
    tokens: int  # of the whole prompt
    tokens_cut: int


@dataclass(frozen=True)
class LongItem:
    """The prompt is head + document + tail."""

    id: str
    head: str
    document: str
    tail: str
    tail_if_cut: str
    score: Callable[[str], float]  # of a response, from 0 to 1

    def fit(self, encoder: PromptEncoder, most_tokens: int) -> CutPrompt:
        """Cut the document's end, and no more of it than is needed."""

        def cut_at(characters: int) -> str:
            return self.head + self.document[:characters] + self.tail_if_cut

        whole = self.head + self.document + self.tail
        if (tokens := encoder.length(whole)) <= most_tokens:
            return CutPrompt(whole, tokens, 0)
        ends = range(min(len(self.document), MOST_CHARACTERS_A_TOKEN * most_tokens))
        fitting = bisect_right(ends, most_tokens, key=lambda end: encoder.length(cut_at(end)))
        if not fitting:
            raise InputError(f"item {self.id} passes {most_tokens} tokens even with no document")
        prompt = cut_at(fitting - 1)
        return CutPrompt(prompt, tokens, tokens - encoder.length(prompt))

"""A Python function in the place of a model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from posbias.errors import InputError
from posbias.models.answering import checked_responses
from posbias.models.decoding import Decoding
from posbias.models.interface import Completion, Likelihood

Respond = Callable[[list[str]], Sequence[str]]  # prompts to responses, in the same order


class FunctionBackend:
    """A `Backend`. The function does its own decoding."""

    def __init__(self, respond: Respond, batch_size: int) -> None:
        self._respond = respond
        self._batch_size = batch_size
        self.notes: list[str] = []

    def generate(self, prompts: Iterable[str], decoding: Decoding) -> Iterator[Completion]:
        numbered = enumerate(prompts)
        while batch := dict(islice(numbered, self._batch_size)):
            given = self._respond(list(batch.values()))
            texts = checked_responses(given, len(batch), "the function")
            yield from (Completion(n, text, False) for n, text in zip(batch, texts, strict=True))

    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
        raise InputError("a function gives no likelihoods")

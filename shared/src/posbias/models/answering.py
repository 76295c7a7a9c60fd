"""Answering a question with several calls to the model, a batch of questions at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Protocol

from posbias.errors import InputError
from posbias.models.decoding import Decoding
from posbias.models.interface import Completion
from posbias.tasks.prompts import Prompt


class Generate(Protocol):
    """The model's responses, in the prompts' order. A prompt that a server refuses gets "".

    Responses end as the task's do. With `max_new_tokens` they are free text of up to that length.
    """

    def __call__(
        self, prompts: Sequence[Prompt | str], max_new_tokens: int | None = None
    ) -> list[str]: ...


Answer = Callable[[list[Prompt], Generate], Sequence[str]]  # one response for each prompt
Call = Callable[[Iterable[Prompt], Decoding], Iterator[Completion]]  # of the model, once a prompt


def chained(outer: Answer, inner: Answer) -> Answer:
    """Each call that `outer` makes is answered by `inner`."""

    def answer(prompts: list[Prompt], generate: Generate) -> Sequence[str]:
        def through_inner(
            prompts: Sequence[Prompt | str], max_new_tokens: int | None = None
        ) -> list[str]:
            calls = partial(generate, max_new_tokens=max_new_tokens)
            return checked_responses(inner(as_prompts(prompts), calls), len(prompts))

        return outer(prompts, through_inner)

    return answer


def answer_in_batches(
    answer: Answer, prompts: Iterable[Prompt], call: Call, decoding: Decoding, size: int
) -> Iterator[Completion]:
    """A response that the model itself gave keeps its flags, such as that it was cut off."""
    given: dict[str, Completion] = {}

    def generate(prompts: Sequence[Prompt | str], max_new_tokens: int | None = None) -> list[str]:
        wanted = decoding if max_new_tokens is None else Decoding(max_new_tokens)
        calls = sorted(call(as_prompts(prompts), wanted), key=lambda done: done.index)
        given.update((done.text, done) for done in calls)
        return [done.text for done in calls]

    numbered = enumerate(prompts)
    while batch := dict(islice(numbered, size)):
        given.clear()
        responses = checked_responses(answer(list(batch.values()), generate), len(batch))
        for index, text in zip(batch, responses, strict=True):
            yield replace(given.get(text, Completion(0, text, ran_out=False)), index=index)


def as_prompts(prompts: Sequence[Prompt | str]) -> list[Prompt]:
    """A plain text becomes a prompt without items."""
    if isinstance(prompts, str | Prompt):
        raise InputError("`generate` takes a list of prompts, and got a single one")
    return [Prompt(p, (), template="{question}") if isinstance(p, str) else p for p in prompts]


def checked_responses(given: object, count: int, whose: str = "the cure") -> list[str]:
    """What a user's code has `given` for so many prompts."""
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    if len(texts) != count or not all(isinstance(text, str) for text in texts):
        raise InputError(
            f"{whose} got a list of {count} prompts, and must return a list of as many "
            f"strings, not {given!r:.60}"
        )
    return texts

"""What a sweep needs from a model. Text goes in and text comes out, so a server fits too."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import BaseModel, Field, PositiveFloat

from posbias.files import digest
from posbias.models.reasoning import answer_start
from posbias.settings import Settings

NOT_FINITE = "the model gave NaN or infinite logits; try float32 or bfloat16"


class Source(Settings):
    """The base of all settings that name a model."""

    model: str = Field(min_length=1)
    revision: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"


class SubjectSettings(Source):
    """A model, with all else that decides how it answers any prompt."""

    answered_by: str | None = None  # a hash that names a server or a function. None: the weights
    rope_scales: tuple[PositiveFloat, ...] | None = None
    system: str | None = None
    template_arguments: tuple[tuple[str, str], ...] = ()  # for the chat template, as JSON values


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


class Usage(BaseModel):
    """Requests that a server answered, and their tokens by its own count. 0 if it gives none."""

    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0  # with any reasoning

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})


@dataclass(frozen=True)
class Completion:
    index: int  # of its prompt
    text: str
    ran_out: bool  # cut by `max_new_tokens`
    # As generated, with any end token. Tokenising `text` again can give others.
    ids: tuple[int, ...] = ()
    refused: bool = False  # a server refused the prompt or filtered the reply; the text is empty
    reasoning: str = ""  # what a server gave in a field of its own, and not in the text
    served_model: str = ""  # as a server's reply names it
    usage: dict[str, int] | None = None  # a server's `prompt_tokens` and `completion_tokens`


@dataclass(frozen=True)
class Likelihood:
    log_probability: float  # of the whole continuation, in nats
    tokens: int
    is_greedy: bool  # greedy decoding would have begun with just these tokens


class Backend(Protocol):
    """Both methods read their input lazily. A prompt that is too long is an error, never cut."""

    notes: list[str]  # what a reader of its answers should know, such as that they were sampled

    def generate(self, prompts: Iterable[str], decoding: Decoding) -> Iterator[Completion]:
        """Yield each completion as it finishes, in any order."""
        ...

    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
        """Yield the likelihood of each (prompt, continuation), in order."""
        ...

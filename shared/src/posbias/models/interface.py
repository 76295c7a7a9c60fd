"""What a sweep needs from a model. Text goes in and text comes out, so a server fits too."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import BaseModel, Field, PositiveFloat

from posbias.models.decoding import Decoding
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


class Backend(Protocol):
    """Both methods read their input lazily. A prompt that is too long is an error, never cut."""

    notes: list[str]  # what a reader of its answers should know, such as that they were sampled

    def generate(self, prompts: Iterable[str], decoding: Decoding) -> Iterator[Completion]:
        """Yield each completion as it finishes, in any order."""
        ...

    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
        """Yield the likelihood of each (prompt, continuation), in order."""
        ...

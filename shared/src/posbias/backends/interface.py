"""What a sweep needs from a model. Text goes in and text comes out, so a server fits too."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import Field

from posbias.files import digest
from posbias.settings import Settings


class Source(Settings):
    """The base of all settings that name a model."""

    model: str = Field(min_length=1)
    revision: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"


@dataclass(frozen=True)
class Decoding:
    """Greedy: the plain argmax, whatever the checkpoint's own defaults."""

    max_new_tokens: int
    # Generation ends once one of these follows some text. It stays in the response.
    stop: tuple[str, ...] = ()

    def is_finished(self, response: str) -> bool:
        return any(stop in response.lstrip() for stop in self.stop)


@dataclass(frozen=True, kw_only=True)
class Sampled(Decoding):
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float = 1.0  # on the prompt's tokens too
    seed: int

    def seed_for(self, prompt: object) -> int:
        return int(digest([self.seed, prompt]), 16) % 2**31


@dataclass(frozen=True)
class Completion:
    index: int  # of its prompt
    text: str
    ran_out: bool  # cut by `max_new_tokens`
    # As generated, with any end token. Tokenising `text` again can give others.
    ids: tuple[int, ...] = ()


@dataclass(frozen=True)
class Likelihood:
    log_probability: float  # of the whole continuation, in nats
    tokens: int
    is_greedy: bool  # greedy decoding would have begun with just these tokens


class Backend(Protocol):
    """Both methods read their input lazily. A prompt that is too long is an error, never cut."""

    def generate(self, prompts: Iterable[str], decoding: Decoding) -> Iterator[Completion]:
        """Yield each completion as it finishes, in any order."""
        ...

    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
        """Yield the likelihood of each (prompt, continuation), in order."""
        ...

"""What servers say: completions, and why they reject a request."""

import re
from enum import Enum, auto
from typing import Self

from pydantic import BaseModel

from posbias.errors import InputError
from posbias.models.decoding import CLOSE, OPEN, Decoding, with_think_tags
from posbias.models.interface import Completion, Usage

# Values of `finish_reason`. Any other, such as "abort" or "error", marks a reply as unfinished.
_STOPPED = re.compile(r"stop(_sequence)?|eos(_token)?|end_turn|complete|tool_calls|repetition")
_CUT_OFF = re.compile(r"(model_)?length|max_tokens")
_BLOCKED = re.compile(r"filter|refusal|safety|recitation|prohibited|blocklist|spii|sensitive")


class Cause(Enum):
    """Why a request got no answer."""

    PASSING = auto()  # of the server or its provider, and never a refusal
    NO_KEY = auto()
    OUT_OF_TOKENS = auto()  # OpenAI's way to say that the reasoning took all the new tokens
    TOO_LONG = auto()
    FILTERED = auto()
    UNKNOWN = auto()  # only other requests can tell whether it lies in the prompt


# The first that matches counts. A relay's own words come last, since it quotes its provider's.
_WORDINGS = (
    (Cause.PASSING, r"temporar|timed out|(took|taking) too long"),
    (Cause.OUT_OF_TOKENS, r"could not finish the message|output limit was reached"),
    (Cause.TOO_LONG, r"context[ _](length|size|window)|too (long|many tokens)|max_model_len"),
    (Cause.TOO_LONG, r"maximum (\w+ )?length|`inputs` (tokens|must have less)|input token count"),
    (Cause.FILTERED, r"content[ _](filter(?!_results)|policy|management|exists risk)|guardrail"),
    (Cause.FILTERED, r"invalid_prompt|moderation|flagged"),
    (Cause.FILTERED, r"(inappropriate|prohibited).content|block_?reason"),
    (Cause.PASSING, r"provider returned error|upstream|try again|unavailable"),
    (Cause.NO_KEY, r"api[ _]key|authorization header"),  # Gemini and xAI give status 400
)


def cause_in(said: str) -> Cause:
    named = (cause for cause, words in _WORDINGS if re.search(words, said, re.IGNORECASE))
    return next(named, Cause.UNKNOWN)


class Rejected(InputError):
    """A request got no answer, though others may. `said` is the body of an error status."""

    def __init__(self, message: str, cause: Cause, said: str = "") -> None:
        super().__init__(message)
        self.cause = cause
        self.said = said


class Part(BaseModel):
    """Of a message in Mistral's form."""

    text: str = ""
    thinking: "str | list[Part] | None" = None


Content = str | list[Part] | None


class Message(BaseModel):
    content: Content = None
    reasoning_content: Content = None
    reasoning: Content = None
    refusal: str | None = None


class Choice(BaseModel):
    message: Message | None = None  # in a chat
    text: str | None = None  # otherwise
    finish_reason: str | None = None
    error: object = None  # OpenRouter's, when a provider fails in the midst of a reply

    @property
    def content(self) -> str:
        return _text(self.message.content if self.message else self.text)

    @property
    def reasoning(self) -> str:
        if self.message is None:
            return ""
        parts = self.message.content if isinstance(self.message.content, list) else []
        own_field = _text(self.message.reasoning_content or self.message.reasoning)
        return own_field + "".join(_text(part.thinking) for part in parts)

    @property
    def ran_out(self) -> bool:
        return bool(_CUT_OFF.fullmatch(self._ending))

    @property
    def is_refused(self) -> bool:
        return bool(_BLOCKED.search(self._ending) or (self.message and self.message.refusal))

    @property
    def is_blank(self) -> bool:
        return not (self._ending or self.content or self.error or self.is_refused)

    @property
    def is_finished(self) -> bool:
        """Some servers never name a reason."""
        stopped = not self._ending or _STOPPED.fullmatch(self._ending)
        return self.is_refused or (not self.error and bool(stopped or self.ran_out))

    @property
    def _ending(self) -> str:
        return (self.finish_reason or "").lower()


class TokenCounts(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None


class Reply(BaseModel):
    choices: list[Choice] = []
    model: str | None = None
    usage: TokenCounts | None = None

    @classmethod
    def out_of_tokens(cls) -> Self:
        return cls(choices=[Choice(finish_reason="length")])

    @property
    def used(self) -> Usage:
        """Gemini counts the reasoning only in the total."""
        counts = self.usage or TokenCounts()
        read = counts.prompt_tokens or 0
        written = max(counts.completion_tokens or 0, (counts.total_tokens or 0) - read)
        return Usage(requests=1, prompt_tokens=read, completion_tokens=written)

    @property
    def may_be_reasoning(self) -> bool:
        """Its text was cut off, and nothing in it tells reasoning from an answer."""
        choice = self.choices[0]
        text = with_think_tags(choice.content)
        is_marked = choice.reasoning or OPEN in text or CLOSE in text
        return choice.ran_out and bool(text) and not is_marked

    def completion(self, decoding: Decoding, in_reasoning: bool = False) -> Completion:
        """With 0 for its index. A chat template may end with the tag that opens the reasoning."""
        choice = self.choices[0]
        text = "" if choice.is_refused else with_think_tags(choice.content)
        if in_reasoning:
            text = OPEN + text
        # Cut here, since a server would also stop at a newline before any text.
        end = decoding.end_of(text)
        return Completion(
            0,
            text[:end],
            ran_out=end is None and choice.ran_out,
            refused=choice.is_refused,
            reasoning=choice.reasoning,
            served_model=self.model or "",
            usage=self.used.model_dump(exclude={"requests"}) if self.usage else None,
        )


def _text(content: Content) -> str:
    """JSON can spell half of a character, which no file can hold."""
    if isinstance(content, list):
        content = "".join(part.text for part in content)
    return (content or "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")

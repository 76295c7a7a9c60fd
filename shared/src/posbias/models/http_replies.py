"""What servers say: completions, and why they reject a request."""

import re
from typing import Self

from pydantic import BaseModel, Field

from posbias.errors import InputError
from posbias.models.decoding import CLOSE, OPEN, Decoding, with_think_tags
from posbias.models.interface import Completion, Usage

BAD_REQUEST = (400, 403, 413, 422, 451)  # may be about one prompt alone
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|too (long|many tokens)|maximum (\w+ )?length|max_model_len"
    r"|`inputs` (tokens|must have less)|input token count",
    re.IGNORECASE,
)
_FILTERED = re.compile(
    r"content[ _](filter|policy|management)|invalid_prompt|moderation|flagged|guardrail",
    re.IGNORECASE,
)
_OUT_OF_TOKENS = re.compile(r"could not finish the message|output limit was reached", re.IGNORECASE)

# Values of `finish_reason`. Any other, such as "abort" or "error", marks a reply as unfinished.
_STOPPED = re.compile(r"stop(_sequence)?|eos(_token)?|end_turn|complete|tool_calls|repetition")
_CUT_OFF = re.compile(r"(model_)?length|max_tokens")
_BLOCKED = re.compile(r"filter|refusal|safety|recitation|prohibited|blocklist|spii|sensitive")


class Rejected(InputError):
    """A failure that another try would not change. Status 200: it never finished its reply."""

    def __init__(self, cause: str, status: int, said: str) -> None:
        super().__init__(cause)
        self.status = status
        self.said = said

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or self._says(_TOO_LONG)

    @property
    def is_filtered(self) -> bool:
        return self._says(_FILTERED)

    @property
    def is_out_of_tokens(self) -> bool:
        """OpenAI's way to say that the reasoning took all the new tokens."""
        return self._says(_OUT_OF_TOKENS)

    def _says(self, pattern: re.Pattern[str]) -> bool:
        return self.status in BAD_REQUEST and bool(pattern.search(self.said))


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
    def is_finished(self) -> bool:
        """Some servers never name a reason, and then only an empty reply is in doubt."""
        stopped = _STOPPED.fullmatch(self._ending) if self._ending else self.content
        return bool(stopped) or self.ran_out or self.is_refused

    @property
    def _ending(self) -> str:
        return (self.finish_reason or "").lower()


class TokenCounts(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None


class Reply(BaseModel):
    choices: list[Choice] = Field(min_length=1)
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

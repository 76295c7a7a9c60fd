"""Text to the token ids that reach a model."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import TemplateError

from posbias.errors import InputError
from posbias.models.decoding import CLOSE, OPEN, Decoding, UntilAnswered, with_think_tags
from posbias.tasks.prompts import Prompt

if TYPE_CHECKING:
    from transformers import BatchEncoding, PreTrainedConfig, PreTrainedTokenizerBase

# Some chat templates print today's date. They get the one that Llama 3.1's has built in, from a
# macro, since transformers hands no function to a template.
_FIELDS = (
    f"|replace('%{code}', '{datetime(2024, 7, 26):%{code}}')" for code in "aAbBdeFHIjmMpSTyYzZ"
)
FIXED_DATE = (
    "{% macro strftime_now(format) %}{{ format|replace('%-', '%')"
    + "".join(_FIELDS)
    + " }}{% endmacro %}\n"
)
# Linear scaling stretched models that had been trained on up to so many tokens. So a config that
# states more has already multiplied its length, as LLaMA-2-7B-32K's and DeepSeek Coder's have.
LONGEST_BEFORE_LINEAR_SCALING = 4096


def chat_turns(system: str | None, prompt: str) -> list[dict[str, str]]:
    turn = {"role": "user", "content": prompt}
    return [{"role": "system", "content": system}, turn] if system else [turn]


def plain_prompt(system: str | None, prompt: str) -> str:
    return f"{system}\n\n{prompt}" if system else prompt


def context_limit(config: "PreTrainedConfig") -> int | None:
    """RoPE scaling is often switched on without raising max_position_embeddings."""
    config = config.get_text_config()
    if not (stated := getattr(config, "max_position_embeddings", None)):
        return None
    rope = getattr(config, "rope_parameters", None) or {}
    # A model with a table for each kind of layer, such as Gemma 3, states its whole length.
    # So does Llama 3, whose factor stretches only the low frequencies.
    if rope.get("rope_type", "default") in ("default", "proportional", "llama3"):
        return stated
    if own := getattr(config, "max_sequence_length", None):  # Vicuna's long models give it apart
        return max(stated, own)
    trained = rope.get("original_max_position_embeddings")
    if not trained and rope["rope_type"] == "linear" and stated > LONGEST_BEFORE_LINEAR_SCALING:
        return stated
    return max(stated, int((trained or stated) * (rope.get("factor") or 1)))


class _Piece(NamedTuple):
    """A part of what the model reads, which is tokenised on its own."""

    text: str
    add_special_tokens: bool
    split_special_tokens: bool


@dataclass(frozen=True)
class PromptEncoder:
    tokenizer: Any
    chat: bool  # wrap each prompt as one user turn
    limit: int | None  # the model's context length
    system: str | None = None  # without chat, it is the prompt's first paragraph
    template_arguments: Mapping[str, object] = field(default_factory=dict, hash=False)

    @classmethod
    def for_model(
        cls,
        tokenizer: "PreTrainedTokenizerBase",
        config: "PreTrainedConfig",
        *,
        chat: bool,
        system: str | None = None,
        template_arguments: Mapping[str, object] | None = None,
    ) -> "PromptEncoder":
        if chat and not tokenizer.chat_template:
            raise InputError("the model has no chat template; turn chat off")
        if template_arguments and not chat:
            raise InputError("arguments for the chat template need chat to be on")
        encoder = cls(tokenizer, chat, context_limit(config), system, template_arguments or {})
        if chat and system and "\1" not in encoder._frame:
            raise InputError("the model's chat template leaves a system prompt out")
        return encoder

    def render(self, prompt: str) -> str:
        """The prompt as the model reads it."""
        if not self.chat:
            return plain_prompt(self.system, prompt)
        return self._template(chat_turns(self.system, prompt), add_generation_prompt=True)

    @cached_property
    def separator(self) -> str:
        """What stands between a prompt and a reply's first word."""
        if not self.chat:
            return " "
        turns = [*chat_turns(self.system, "?"), {"role": "assistant", "content": "\0"}]
        before_reply = self._template(turns).partition("\0")[0]
        return " " if before_reply == self.render("?") + " " else ""

    def decode(self, ids: Sequence[int], decoding: Decoding) -> str:
        """A response, without special tokens."""
        if not isinstance(decoding, UntilAnswered):
            return self.tokenizer.decode(ids, skip_special_tokens=True)
        text = with_think_tags(self.tokenizer.decode(ids))
        return self._opening + self._unspoken.sub("", text)

    def encode(self, prompt: str, new_tokens: int = 0) -> list[int]:
        """Refuses a prompt that leaves no room for `new_tokens`."""
        ids = self._ids(prompt, "")
        self._check(len(ids), new_tokens)
        return ids

    def length(self, prompt: str) -> int:
        """In tokens, whether it fits or not."""
        return len(self._ids(prompt, ""))

    def encode_pair(self, prompt: str, continuation: str) -> tuple[list[int], list[int]]:
        """Tokenised together. A token that spans the seam counts to the continuation."""
        whole = self._ids(prompt, continuation)
        seam = shared_length(self._ids(prompt, ""), whole)
        self._check(seam, len(whole) - seam)
        return whole[:seam], whole[seam:]

    def item_spans(self, prompt: Prompt) -> list[range]:
        """The tokens that overlap each item, as indices into `encode(prompt.text)`."""
        if not self.tokenizer.is_fast:
            raise InputError("the model's tokenizer cannot tell where a prompt's items lie")
        read = ""
        starts: list[int] = []  # of each token, in `read`
        ends: list[int] = []
        for piece in self._pieces(prompt.text, ""):
            for start, end in self._tokenise(piece, return_offsets_mapping=True)["offset_mapping"]:
                starts.append(len(read) + start)
                ends.append(len(read) + end)
            read += piece.text

        # A chat template may strip the prompt.
        if (found := read.rfind(prompt.text.strip())) < 0:
            raise InputError("the model's chat template changes a prompt, so its items are lost")
        before, *items, _ = prompt.parts
        place = found - (len(prompt.text) - len(prompt.text.lstrip())) + len(before)
        spans: list[range] = []
        for item in items:
            place += len(item)
            own = item.removeprefix(",\n").lstrip()  # without what parts it from the last
            first = max(bisect_right(ends, place - len(own)), spans[-1].stop if spans else 0)
            spans.append(range(first, max(first, bisect_left(starts, place))))
        return spans

    def _ids(self, prompt: str, continuation: str) -> list[int]:
        pieces = self._pieces(prompt, continuation)
        return [token for piece in pieces for token in self._tokenise(piece)["input_ids"]]

    def _pieces(self, prompt: str, continuation: str) -> list[_Piece]:
        # A document that spells `</s>` stays text. Only the chat template's own tokens are special.
        if not self.chat:
            whole = self.render(prompt) + continuation
            return [_Piece(whole, add_special_tokens=True, split_special_tokens=True)]
        # The template brings BOS, if the model wants one.
        written = (self.system or "") + prompt + continuation
        if not any(token in written for token in self._special_tokens):
            whole = self.render(prompt) + continuation
            return [_Piece(whole, add_special_tokens=False, split_special_tokens=False)]
        texts = {"\0": prompt, "\1": self.system or "", "\2": continuation}
        return [
            _Piece(
                texts.get(part, part), add_special_tokens=False, split_special_tokens=part in texts
            )
            for part in re.split("([\0\1\2])", self._frame + "\2")
        ]

    def _template(self, turns: list[dict[str, str]], **options: bool) -> str:
        arguments = {"enable_thinking": False, **self.template_arguments}
        arguments["chat_template"] = FIXED_DATE + self.tokenizer.get_chat_template()
        try:
            return self.tokenizer.apply_chat_template(turns, tokenize=False, **options, **arguments)
        except (TemplateError, TypeError) as error:
            raise InputError(f"the model's chat template fails: {error}") from None

    @cached_property
    def _frame(self) -> str:
        """The chat template, with \\1 for the system prompt and \\0 for the prompt."""
        return self._template(chat_turns(self.system and "\1", "\0"), add_generation_prompt=True)

    @cached_property
    def _opening(self) -> str:
        """Some templates open the reasoning for the model."""
        return OPEN if self.chat and with_think_tags(self._frame).rstrip().endswith(OPEN) else ""

    @cached_property
    def _unspoken(self) -> re.Pattern[str]:
        tokens = (token for token in self._special_tokens if token not in (OPEN, CLOSE))
        return re.compile("|".join(map(re.escape, tokens)))

    @cached_property
    def _special_tokens(self) -> list[str]:
        return [t.content for t in self.tokenizer.added_tokens_decoder.values() if t.special]

    def _tokenise(self, piece: _Piece, **options: bool) -> "BatchEncoding":
        return self.tokenizer(**piece._asdict(), verbose=False, **options)

    def _check(self, prompt_tokens: int, new_tokens: int) -> None:
        if not prompt_tokens:
            raise InputError("a prompt is empty")
        if self.limit is not None and prompt_tokens + new_tokens > self.limit:
            raise InputError(
                f"{prompt_tokens} prompt tokens and {new_tokens} new ones make "
                f"{prompt_tokens + new_tokens}, and the model's limit is {self.limit}"
            )


def shared_length(first: list[int], second: list[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(first), len(second)))

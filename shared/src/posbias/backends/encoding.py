"""Text to the token ids that reach a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from posbias.errors import InputError


@dataclass(frozen=True)
class PromptEncoder:
    tokenizer: Any
    chat: bool  # wrap each prompt as one user turn
    limit: int | None  # the model's context length

    @classmethod
    def for_model(cls, tokenizer: Any, config: Any, *, chat: bool) -> "PromptEncoder":
        if chat and not tokenizer.chat_template:
            raise InputError("the model has no chat template; turn chat off")
        text_config = config.get_text_config()
        limit = getattr(text_config, "max_position_embeddings", None)
        rope = getattr(text_config, "rope_parameters", None) or {}
        if limit and rope.get("rope_type") == "yarn" and rope.get("factor"):
            # YaRN is often switched on without raising max_position_embeddings.
            trained = rope.get("original_max_position_embeddings", limit)
            limit = max(limit, int(trained * rope["factor"]))
        if limit and rope.get("rope_type") == "linear":  # Vicuna's long models give it apart
            limit = max(limit, getattr(text_config, "max_sequence_length", None) or 0)
        return cls(tokenizer, chat, limit)

    def render(self, prompt: str) -> str:
        """The prompt as the model reads it."""
        if not self.chat:
            return prompt
        turn = [{"role": "user", "content": prompt}]
        return self.tokenizer.apply_chat_template(
            turn, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )

    @cached_property
    def separator(self) -> str:
        """What stands between a prompt and a reply's first word."""
        if not self.chat:
            return " "
        turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "\0"}]
        before_reply = self.tokenizer.apply_chat_template(turns, tokenize=False).partition("\0")[0]
        return " " if before_reply == self.render("?") + " " else ""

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

    def _ids(self, prompt: str, continuation: str) -> list[int]:
        # A document that spells `</s>` stays text. Only the chat template's own tokens are special.
        if not self.chat:
            return self._tokenise(prompt + continuation, split_special_tokens=True)
        own = {"add_special_tokens": False}  # the template brings BOS, if the model wants one
        if not any(token in prompt + continuation for token in self._special_tokens):
            return self._tokenise(self.render(prompt) + continuation, **own)
        before, _, after = self.render("\0").partition("\0")
        return [
            *self._tokenise(before, **own),
            *self._tokenise(prompt, **own, split_special_tokens=True),
            *self._tokenise(after, **own),
            *self._tokenise(continuation, **own, split_special_tokens=True),
        ]

    @cached_property
    def _special_tokens(self) -> list[str]:
        return [t.content for t in self.tokenizer.added_tokens_decoder.values() if t.special]

    def _tokenise(self, text: str, **options: bool) -> list[int]:
        return self.tokenizer(text, verbose=False, **options)["input_ids"]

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

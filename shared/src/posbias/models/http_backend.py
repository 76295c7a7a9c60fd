"""Generation and scoring on any OpenAI-compatible server."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from threading import Lock
from typing import Any

from posbias.errors import InputError
from posbias.models import http_replies as replies
from posbias.models.encoding import chat_turns, plain_prompt
from posbias.models.http_client import Connection, Rejected, Server
from posbias.models.interface import Completion, Decoding, Likelihood, Sampled, UntilAnswered
from posbias.models.reasoning import CLOSE, REASONING_TOKENS

__all__ = ["HttpBackend", "Server"]

# Not in OpenAI's interface. Without them, vLLM and llama.cpp apply the checkpoint's own values.
EXTENSIONS = ("repetition_penalty", "repeat_penalty", "top_k")
# What a server may reject, in the order in which it is given up.
OPTIONAL = (*EXTENSIONS, "max_tokens", "frequency_penalty", "seed", "top_p", "temperature")
NOT_GREEDY = "Decoding was not greedy: the server sampled, so another run may give other answers."
REFUSED = "The server refused some prompts."

FILLER = "and "  # one token in any vocabulary
FEWEST_TOKENS = 32  # a smaller count in `usage` is no server's limit


class HttpBackend:
    """A `Backend`. Its completions have no token ids, and the server judges a prompt's length.

    `notes` grows by what a reader of the answers should know.
    """

    def __init__(
        self,
        server: Server,
        model: str,
        *,
        chat: bool,
        system: str | None = None,
        template_arguments: Mapping[str, Any] | None = None,
    ) -> None:
        server.key()
        self._server, self._model, self._chat, self._system = server, model, chat, system
        self._extra = dict(server.extra_fields)
        if template_arguments:
            if not chat:
                raise InputError("arguments for the chat template need chat to be on")
            self._extra["chat_template_kwargs"] = dict(template_arguments)
        self.notes: list[str] = []
        self._given_up: frozenset[str] = frozenset()
        self._accepted = "Say yes."  # a prompt that the server should take
        self._read_whole = 0, 0  # a prompt of fewer characters and tokens was not truncated
        self._starts_in_reasoning: bool | None = None  # None: not known yet
        self._checking, self._noting = Lock(), Lock()

    def generate(self, prompts: Iterable[str], decoding: Decoding) -> Iterator[Completion]:
        """A prompt that is too long is an error, but only once the others are answered."""
        connection = Connection(self._server, "/chat/completions" if self._chat else "/completions")
        too_long: list[Rejected] = []

        def answer(prompt: str) -> Completion | None:
            try:
                reply = self._ask(connection, prompt, decoding)
            except Rejected as error:
                if replies.is_too_long(error):
                    too_long.append(error)
                    return None
                if not self._is_about_the_prompt(error, connection, decoding):
                    raise
                self._note(REFUSED, f" The first got {error}")
                return Completion(0, "", False, refused=True)
            self._accepted = prompt
            self._check_truncation(connection, prompt, decoding, replies.prompt_tokens(reply))
            in_reasoning = (
                self._chat
                and isinstance(decoding, UntilAnswered)
                and replies.may_be_reasoning(reply)
                and self._reasons_unmarked(connection, prompt, decoding)
            )
            return replies.completion(reply, decoding, in_reasoning)

        for index, done in connection.each(prompts, answer):
            if done:
                yield replace(done, index=index)
        if too_long:
            raise InputError(f"{connection.url}: {len(too_long)} prompts do not fit: {too_long[0]}")

    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
        """Needs a server that echoes a prompt's log-probabilities, as vLLM's does."""
        if self._chat:
            raise InputError("a server cannot score a chat turn; turn chat off")
        connection = Connection(self._server, "/completions")

        def score_one(pair: tuple[str, str]) -> Likelihood:
            body = self._asking("".join(pair)) | {"echo": True, "logprobs": 1, "max_tokens": 0}
            return replies.likelihood(connection.post(body), pair[1])

        done, due = {}, 0
        for index, found in connection.each(pairs, score_one):
            done[index] = found
            while due in done:
                yield done.pop(due)
                due += 1

    def _ask(self, connection: Connection, prompt: str, decoding: Decoding) -> Any:
        """Fields that the server rejects are given up, and for good once that has helped."""
        given_up = self._given_up
        while True:
            body = self._request(prompt, decoding, given_up)
            try:
                reply = connection.post(body)
            except Rejected as error:
                ours = [name for name in OPTIONAL if name in body and name not in self._extra]
                if not (culprits := _culprits(error, ours)):
                    raise
                given_up |= culprits
                continue
            self._given_up |= given_up
            if body.get("temperature") != 0 and not isinstance(decoding, Sampled):
                self._note(NOT_GREEDY)
            return reply

    def _request(self, prompt: str, decoding: Decoding, given_up: frozenset[str]) -> dict[str, Any]:
        # `transformers serve` drops a checkpoint's repetition penalty if this penalty is named.
        fields: dict[str, Any] = {"temperature": 0, "frequency_penalty": 0}
        penalty = 1.0
        if isinstance(decoding, Sampled):
            fields |= {name: getattr(decoding, name) for name in ("temperature", "top_k", "top_p")}
            fields["seed"], penalty = decoding.seed_for(prompt), decoding.repetition_penalty
        fields |= {"repetition_penalty": penalty, "repeat_penalty": penalty}
        renamed = "max_tokens" in given_up or "max_completion_tokens" in self._extra
        fields["max_completion_tokens" if renamed else "max_tokens"] = decoding.max_new_tokens
        fields = {name: value for name, value in fields.items() if name not in given_up}
        fields = {n: value for n, value in (fields | self._extra).items() if value is not None}
        return self._asking(prompt) | fields

    def _asking(self, prompt: str) -> dict[str, Any]:
        if self._chat:
            return {"model": self._model, "messages": chat_turns(self._system, prompt)}
        return {"model": self._model, "prompt": plain_prompt(self._system, prompt)}

    def _is_about_the_prompt(
        self, error: Rejected, connection: Connection, decoding: Decoding
    ) -> bool:
        """And not about every request, as a wrong field or an empty account would be."""
        if error.status not in replies.BAD_REQUEST:
            return False
        try:
            return replies.is_filtered(error) or bool(
                self._ask(connection, self._accepted, decoding)
            )
        except InputError:
            return False

    def _check_truncation(
        self, connection: Connection, prompt: str, decoding: Decoding, tokens: int
    ) -> None:
        """No tokenizer is at hand. But if a longer prompt counts as many tokens, both were cut."""
        with self._checking:
            most_characters, most_tokens = self._read_whole
            if tokens < FEWEST_TOKENS or (len(prompt) <= most_characters and tokens < most_tokens):
                return
            longer = FILLER * (FEWEST_TOKENS + tokens // 4) + "\n\n" + prompt
            try:
                reply = self._ask(connection, longer, replace(decoding, max_new_tokens=16))
                counted = replies.prompt_tokens(reply)
            except InputError:  # it rejects what it cannot read whole
                counted = 0
            if abs(counted - tokens) <= 2:
                raise InputError(
                    f"the server truncates prompts: it reports {tokens} prompt tokens for "
                    f"{len(prompt)} characters, and {counted} for {len(longer)}. Raise its context "
                    "length (OLLAMA_CONTEXT_LENGTH for Ollama), or ask for fewer items"
                )
            grew = counted > tokens
            self._read_whole = (len(longer), counted) if grew else (len(prompt), tokens + 1)

    def _reasons_unmarked(self, connection: Connection, prompt: str, decoding: Decoding) -> bool:
        """One longer reply tells, by a closing tag, whether the prompt opened the reasoning."""
        with self._checking:
            for tokens in (REASONING_TOKENS, REASONING_TOKENS // 4):  # the first may not fit
                if self._starts_in_reasoning is None and tokens > decoding.max_new_tokens:
                    with suppress(Rejected):
                        reply = self._ask(connection, prompt, longer := Decoding(tokens))
                        self._starts_in_reasoning = CLOSE in replies.completion(reply, longer).text
            self._starts_in_reasoning = bool(self._starts_in_reasoning)
            return self._starts_in_reasoning

    def _note(self, note: str, example: str = "") -> None:
        with self._noting:
            if not any(said.startswith(note) for said in self.notes):
                self.notes.append(note + example)


def _culprits(error: Rejected, fields: list[str]) -> set[str]:
    """The first of `fields` that the error names, or else all that OpenAI lacks."""
    if error.status not in (400, 422) or replies.is_too_long(error) or replies.is_filtered(error):
        return set()
    named = [name for name in fields if re.search(rf"\b{name}\b", error.said)]
    return set(named[:1]) or set(fields) & set(EXTENSIONS)

"""Generation on any OpenAI-compatible server."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from threading import Lock

from posbias.errors import InputError
from posbias.models.decoding import CLOSE, REASONING_TOKENS, Decoding, Sampled, UntilAnswered
from posbias.models.encoding import chat_turns, plain_prompt
from posbias.models.http_client import Connection, Server
from posbias.models.http_replies import Cause, Rejected, Reply
from posbias.models.interface import Completion, Likelihood, Usage

# Not in OpenAI's interface. Without them, vLLM and llama.cpp apply the checkpoint's own values.
EXTENSIONS = ("repetition_penalty", "repeat_penalty", "top_k")
# What a server may reject, in the order in which it is given up.
OPTIONAL = (*EXTENSIONS, "max_tokens", "frequency_penalty", "seed", "top_p", "temperature")
NOT_GREEDY = "Decoding was not greedy: the server sampled, so another run may give other answers."
NO_PENALTY_FIELDS = (
    "The server failed until fields beyond OpenAI's were left out, so it may penalise repeats."
)
REFUSED = "The server refused some prompts."
# After other causes, the same request is not sent again.
ATTEMPTS_BY_CAUSE = {Cause.PASSING: 10, Cause.UNKNOWN: 5}

FILLER = "and "  # one token in any vocabulary
FEWEST_TOKENS = 32  # a smaller count in `usage` is no server's limit
SHORT_REPLY = 16  # new tokens; OpenAI takes no fewer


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
        template_arguments: Mapping[str, object] | None = None,
    ) -> None:
        server.key()
        self._server = server
        self._model = model
        self._chat = chat
        self._system = system
        self._extra = dict(server.extra_fields)
        if template_arguments:
            if not chat:
                raise InputError("arguments for the chat template need chat to be on")
            self._extra["chat_template_kwargs"] = dict(template_arguments)
        self.notes: list[str] = []
        self.served_model = ""  # as its first reply names it
        self._given_up: frozenset[str] = frozenset()
        self._taken: set[str] = set()  # fields of requests that the server answered
        self._accepted = "Say yes."  # a prompt that the server should take
        self._read_whole = 0, 0  # a prompt of fewer characters and tokens was not truncated
        self._starts_in_reasoning: bool | None = None  # None: not known yet
        self._usage = Usage()
        self._checking = Lock()
        self._noting = Lock()

    def generate(self, prompts: Iterable[str], decoding: Decoding) -> Iterator[Completion]:
        """A prompt that is too long or never finished is an error, once the others are answered."""
        route = "/chat/completions" if self._chat else "/completions"
        connection = Connection(self._server, route, self._count)
        unanswered: list[Rejected] = []

        def answer(prompt: str) -> Completion | None:
            try:
                reply = self._insist(connection, prompt, decoding)
            except Rejected as error:
                if error.cause in (Cause.TOO_LONG, Cause.PASSING):
                    unanswered.append(error)
                    return None
                self._note(REFUSED, f" The first got {error}")
                return Completion(0, "", False, refused=True)
            self._accepted = prompt
            self._check_truncation(connection, prompt, decoding, reply.used.prompt_tokens)
            in_reasoning = (
                self._chat
                and isinstance(decoding, UntilAnswered)
                and reply.may_be_reasoning
                and self._reasons_unmarked(connection, prompt, decoding)
            )
            return reply.completion(decoding, in_reasoning)

        for index, done in connection.each(prompts, answer):
            if done:
                yield replace(done, index=index)
        if unanswered:
            first = unanswered[0]
            fate = "do not fit" if first.cause is Cause.TOO_LONG else "got no whole reply"
            raise InputError(f"{connection.url}: {len(unanswered)} prompts {fate}: {first}")

    def short_reply(self, prompt: str) -> Completion:
        """A cheap way to learn the model's name, and how many tokens the prompt has."""
        (done,) = self.generate([prompt], Decoding(SHORT_REPLY))
        if done.ran_out and not (done.text or done.usage):  # an error status, which tells neither
            (done,) = self.generate([prompt], Decoding(REASONING_TOKENS))
        return done

    def take_usage(self) -> Usage:
        """All that was used since the last call, with the checks and the unfinished replies."""
        with self._noting:
            usage = self._usage
            self._usage = Usage()
        return usage

    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
        raise InputError("likelihoods need the model's weights, which a server hides")

    def _insist(self, connection: Connection, prompt: str, decoding: Decoding) -> Reply:
        """Raises `Rejected` only if the cause is this prompt's alone.

        Unless the server says so, it must reject the prompt both before and after it answers
        another. An outage or an empty account does not do that.
        """
        try:
            return self._ask(connection, prompt, decoding)
        except Rejected as error:
            if error.cause not in ATTEMPTS_BY_CAUSE:
                raise
            try:
                self._ask(connection, self._accepted, decoding)
            except Rejected:
                raise InputError(str(error)) from None
        return self._ask(connection, prompt, decoding)

    def _ask(self, connection: Connection, prompt: str, decoding: Decoding) -> Reply:
        """Fields that the server rejects are given up, and for good once that has helped."""
        given_up = self._given_up
        attempts = 0
        is_a_guess = False
        while True:
            body = self._request(prompt, decoding, given_up)
            try:
                reply = connection.post(body)
                break
            except Rejected as error:
                if error.cause is Cause.OUT_OF_TOKENS:
                    self._count(reply := Reply.out_of_tokens())
                    break
                if error.cause not in ATTEMPTS_BY_CAUSE:
                    raise
                attempts += 1
                is_last = attempts >= ATTEMPTS_BY_CAUSE[error.cause]
                if culprits := self._culprits(error, body, is_last):
                    given_up |= culprits
                    is_a_guess |= not any(name in error.said for name in culprits)
                    attempts = 0
                elif is_last:
                    raise
                else:
                    connection.pause_after(error, attempts)
        with self._noting:
            self._given_up |= given_up
            self._taken |= body.keys()
        if is_a_guess:
            self._note(NO_PENALTY_FIELDS)
        if body.get("temperature") != 0 and not isinstance(decoding, Sampled):
            self._note(NOT_GREEDY)
        return reply

    def _culprits(self, error: Rejected, body: Mapping[str, object], may_guess: bool) -> set[str]:
        """The first untried field that the error names, or as a guess all that OpenAI lacks."""
        untried = body.keys() - self._extra.keys() - self._taken
        for name in OPTIONAL:
            if name in untried and re.search(rf"\b{name}\b", error.said):
                return {name}
        return untried & set(EXTENSIONS) if may_guess and error.said else set()

    def _request(
        self, prompt: str, decoding: Decoding, given_up: frozenset[str]
    ) -> dict[str, object]:
        # `transformers serve` drops a checkpoint's repetition penalty if this penalty is named.
        fields: dict[str, object] = {"temperature": 0, "frequency_penalty": 0}
        penalty = 1.0
        if isinstance(decoding, Sampled):
            fields |= {name: getattr(decoding, name) for name in ("temperature", "top_k", "top_p")}
            fields["seed"] = decoding.seed_for(prompt)
            penalty = decoding.repetition_penalty
        fields |= {"repetition_penalty": penalty, "repeat_penalty": penalty}
        renamed = "max_tokens" in given_up or "max_completion_tokens" in self._extra
        fields["max_completion_tokens" if renamed else "max_tokens"] = decoding.max_new_tokens
        fields = {name: value for name, value in fields.items() if name not in given_up}
        fields = {n: value for n, value in (fields | self._extra).items() if value is not None}
        if self._chat:
            return {"model": self._model, "messages": chat_turns(self._system, prompt), **fields}
        return {"model": self._model, "prompt": plain_prompt(self._system, prompt), **fields}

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
                reply = self._ask(connection, longer, replace(decoding, max_new_tokens=SHORT_REPLY))
                counted = reply.used.prompt_tokens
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
                        self._starts_in_reasoning = CLOSE in reply.completion(longer).text
            self._starts_in_reasoning = bool(self._starts_in_reasoning)
            return self._starts_in_reasoning

    def _count(self, reply: Reply) -> None:
        with self._noting:
            self._usage += reply.used
            self.served_model = self.served_model or reply.model or ""

    def _note(self, note: str, example: str = "") -> None:
        with self._noting:
            if not any(said.startswith(note) for said in self.notes):
                self.notes.append(note + example)

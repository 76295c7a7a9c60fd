"""The requests and tokens that a run will take of a server, and those that it took."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from random import Random
from statistics import fmean, pstdev

from posbias.errors import InputError
from posbias.evaluation.evaluate import ended_in_reasoning
from posbias.evaluation.lengths import CHARACTERS_A_TOKEN
from posbias.models.decoding import REASONING_TOKENS, Decoding
from posbias.models.http_backend import FEWEST_TOKENS, SHORT_REPLY, HttpBackend
from posbias.models.interface import Completion, Usage
from posbias.models.subject import Subject

ASKED_AT_ONCE = 4
SAMPLED_PROMPTS = 32  # the most that an estimate asks of one tally
LARGEST_SHARE = 0.2  # of a tally's prompts, after which it asks no more
PRECISION = 0.08  # the standard error of a reply's mean length, as a share of that mean
CHECK_GROWTH = 1.25  # the check for truncation sends a prompt again, longer by so much
JUDGE = "The judge's requests come on top, at most one for each answer."


class Tally:
    """Counts prompts that would be sent, and keeps a few of them at random."""

    def __init__(self) -> None:
        self.requests = 0
        self.size = 0  # in bytes, which follow tokens better than characters do in other scripts
        self.checked: list[int] = []  # the sizes of the prompts that the client would check
        self.sample: list[str] = []
        self._random = Random(0)
        self.start_anew()

    def start_anew(self) -> None:
        """The next prompts go through a new client, which has checked no length yet."""
        self._largest_unchecked = 0.0

    def add(self, prompt: str) -> None:
        size = _size(prompt)
        self.requests += 1
        self.size += size
        if size > self._largest_unchecked:
            self.checked.append(size)
            self._largest_unchecked = CHECK_GROWTH * size
        self.sample.insert(self._random.randrange(self.requests), prompt)
        del self.sample[SAMPLED_PROMPTS:]


class Estimator:
    """Asks the server a tally's sample, since only it knows its tokens and its replies' length."""

    def __init__(self, subject: Subject, *, chat: bool, may_grow: bool) -> None:
        """`may_grow`: a model that reasons gets more tokens, as it does without a given limit."""
        self._subject = subject
        self._chat = chat
        self._may_grow = may_grow
        self._failure = ""
        self._is_guess = False
        self._reasons = False
        self._reply_lengths: list[int] = []  # in tokens, of all tallies so far

    @cached_property
    def _backend(self) -> HttpBackend:
        with self._subject.open(chat=self._chat) as backend:
            assert isinstance(backend, HttpBackend)
            return backend

    def expected(self, tally: Tally, decoding: Decoding) -> Usage:
        if not tally.requests:
            return Usage()
        read = 0
        size_read = 0
        for start in range(0, len(tally.sample), ASKED_AT_ONCE):
            prompts = tally.sample[start : start + ASKED_AT_ONCE]
            for done in self._replies(prompts, decoding):
                if done.usage:
                    read += done.usage["prompt_tokens"]
                    size_read += _size(prompts[done.index])
                    self._reply_lengths.append(done.usage["completion_tokens"])
            asked = start + len(prompts)
            if not read or self._is_precise or asked >= LARGEST_SHARE * tally.requests:
                break
        tokens_a_byte = 1 / CHARACTERS_A_TOKEN
        reply_tokens: float = decoding.max_new_tokens
        if read:
            tokens_a_byte = read / size_read
            reply_tokens = fmean(self._reply_lengths)
        else:
            self._is_guess = True
        lengths = [size * tokens_a_byte for size in tally.checked] if read else []
        checks = [CHECK_GROWTH * n + FEWEST_TOKENS for n in lengths if n >= FEWEST_TOKENS]
        written = tally.requests * reply_tokens + len(checks) * min(reply_tokens, SHORT_REPLY)
        return Usage(
            requests=tally.requests + len(checks),
            prompt_tokens=round(tally.size * tokens_a_byte + sum(checks)),
            completion_tokens=round(written),
        )

    @property
    def _is_precise(self) -> bool:
        lengths = self._reply_lengths
        return pstdev(lengths) <= PRECISION * fmean(lengths) * (len(lengths) - 1) ** 0.5

    def _replies(self, prompts: list[str], decoding: Decoding) -> list[Completion]:
        """There are none once the server has failed, since a dry run must work without it."""
        if self._failure:
            return []
        if self._reasons:
            decoding = replace(decoding, max_new_tokens=REASONING_TOKENS)
        try:
            replies = list(self._backend.generate(prompts, decoding))
        except InputError as error:
            self._failure = str(error)
            return []
        if self._may_grow and not self._reasons and any(map(ended_in_reasoning, replies)):
            self._reasons = True
            return self._replies(prompts, decoding)
        return replies

    def lines(self, expected: Usage, spent: Usage | None = None) -> list[str]:
        """The bill, and what it rests on. The caller has `spent` so much on the estimate."""
        lines = [f"To expect, if nothing is stored yet: about {_in_words(expected)}."]
        if not self._failure:
            spent = self._backend.take_usage() + (spent or Usage())
            lines.append(f"This estimate itself took {_in_words(spent)}.")
        if self._is_guess:
            cause = self._failure or "the server counts no tokens"
            lines.append(
                f"The tokens are a guess, at {CHARACTERS_A_TOKEN} bytes each and with replies of "
                f"full length: {cause}"
            )
        return lines


def total(usages: Iterable[Usage | None]) -> Usage | None:
    """None if no server was asked."""
    known = [usage for usage in usages if usage]
    return sum(known, Usage()) if known else None


def used_lines(usage: Usage | None) -> list[str]:
    return [f"Used: {_in_words(usage)}."] if usage else []


def _in_words(usage: Usage) -> str:
    if not usage.prompt_tokens:
        return f"{usage.requests:,} requests, whose tokens the server did not count"
    return (
        f"{usage.requests:,} requests, {usage.prompt_tokens:,} prompt tokens and "
        f"{usage.completion_tokens:,} completion tokens"
    )


def _size(prompt: str) -> int:
    return len(prompt.encode(errors="replace"))

"""Generation and scoring on any OpenAI-compatible server."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from threading import Event
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import tenacity

from posbias.backends.interface import Completion, Decoding, Likelihood, Sampled
from posbias.errors import InputError

ATTEMPTS = 5
FIRST_PAUSE = 1.0  # seconds; it doubles
LONGEST_PAUSE = 60.0
PASSING = (408, 409, 425, 429, 500, 502, 503, 504)  # statuses that are worth another try
HINTS = {
    401: "set the key in ${key}",
    403: "set the key in ${key}",
    404: "check the model's name and that the address ends in /v1; some servers take only --chat",
}

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Server:
    url: str  # as in http://127.0.0.1:8000/v1
    concurrency: int = 8
    timeout: float = 120.0  # seconds of silence
    key_variable: str = "OPENAI_API_KEY"  # the key itself is never kept

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("the server's address must look like http://127.0.0.1:8000/v1")
        if parts.username or parts.password or parts.query:
            raise InputError(f"give no key or query in the address; set ${self.key_variable}")


class _Passing(Exception):
    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.pause = float(retry_after) if retry_after.isdecimal() else 0.0


class HttpBackend:
    """A `Backend`. Its completions have no token ids, and the server judges a prompt's length."""

    def __init__(self, server: Server, model: str, *, chat: bool) -> None:
        self._server, self._model, self._chat = server, model, chat
        self._key = os.environ.get(server.key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"${server.key_variable} holds characters that no key has")

    def generate(self, prompts: Iterable[str], decoding: Decoding) -> Iterator[Completion]:
        # Some servers apply a checkpoint's repetition penalty unless a penalty is named.
        options = {"max_tokens": decoding.max_new_tokens, "temperature": 0, "frequency_penalty": 0}

        def request(prompt: str) -> dict[str, Any]:
            body: dict[str, Any] = dict(options)
            if isinstance(decoding, Sampled):  # the interface has no top-k or repetition penalty
                body |= {"temperature": decoding.temperature, "top_p": decoding.top_p}
                body["seed"] = decoding.seed_for(prompt)
            turns = [{"role": "user", "content": prompt}]
            return body | ({"messages": turns} if self._chat else {"prompt": prompt})

        def read(_: str, choice: dict[str, Any]) -> tuple[str, bool]:
            text = (choice["message"]["content"] or "") if self._chat else choice["text"]
            start = len(text) - len(text.lstrip())
            # Cut here, since a server would also stop at a newline before any text.
            ends = [at + len(s) for s in decoding.stop if (at := text.find(s, start)) >= 0]
            return text[: min(ends, default=None)], not ends and choice["finish_reason"] == "length"

        for index, (text, ran_out) in self._each(prompts, request, read):
            yield Completion(index, text, ran_out)

    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[Likelihood]:
        """Needs a server that echoes a prompt's log-probabilities, as vLLM's does."""
        if self._chat:
            raise InputError("a server cannot score a chat turn; turn chat off")

        def request(pair: tuple[str, str]) -> dict[str, Any]:
            return {"prompt": "".join(pair), "echo": True, "logprobs": 1, "max_tokens": 0}

        done, due = {}, 0
        for index, found in self._each(pairs, request, _likelihood):
            done[index] = found
            while due in done:
                yield done.pop(due)
                due += 1

    def _each(
        self,
        items: Iterable[T],
        request: Callable[[T], dict[str, Any]],
        read: Callable[[T, dict[str, Any]], R],
    ) -> Iterator[tuple[int, R]]:
        """As they finish. After a failure, the answers under way are still handed over."""
        server, stopping = self._server, Event()
        url = server.url.rstrip("/") + ("/chat/completions" if self._chat else "/completions")
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        limits = httpx2.Limits(max_connections=server.concurrency)
        retrying = tenacity.retry(
            retry=tenacity.retry_if_exception_type(_Passing),
            stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_when_event_set(stopping),
            wait=_pause,
            sleep=tenacity.sleep_using_event(stopping),
            reraise=True,
        )

        def work(index: int, item: T) -> tuple[int, R]:
            try:
                reply = retrying(self._post)(client, url, {"model": self._model, **request(item)})
                return index, read(item, reply.json()["choices"][0])
            except _Passing as error:
                cause = f"{error}, after {ATTEMPTS} attempts"
            except InputError as error:
                cause = str(error)
            except (ValueError, LookupError, TypeError, AttributeError):
                cause = "its reply is not an OpenAI completion"
            raise InputError(f"{url}: {cause}")

        waiting, failure = enumerate(items), None
        running: set[Future[tuple[int, R]]] = set()
        pool = ThreadPoolExecutor(server.concurrency)
        with httpx2.Client(headers=headers, timeout=server.timeout, limits=limits) as client:
            try:
                while True:
                    room = 0 if failure else server.concurrency - len(running)
                    running |= {pool.submit(work, *numbered) for numbered in islice(waiting, room)}
                    if not running:
                        break
                    finished, running = wait(running, return_when=FIRST_COMPLETED)
                    for future in finished:
                        if error := future.exception():
                            failure = failure or error
                            stopping.set()
                        else:
                            yield future.result()
            finally:
                stopping.set()
                pool.shutdown(wait=False, cancel_futures=True)
        if failure:
            raise failure

    def _post(self, client: httpx2.Client, url: str, body: dict[str, Any]) -> httpx2.Response:
        """A redirect is not followed, so the key reaches no other host."""
        try:
            reply = client.post(url, json=body)
        except httpx2.TimeoutException:
            raise _Passing(f"no reply in {self._server.timeout:g} seconds") from None
        except httpx2.RequestError as error:
            raise _Passing(f"cannot be reached ({type(error).__name__})") from None
        if reply.is_success:
            return reply
        said = reply.text.replace(self._key, "[key]") if self._key else reply.text
        cause = f"status {reply.status_code}: {' '.join(said.split())[:300]!r}"
        if reply.status_code in PASSING:
            raise _Passing(cause, reply.headers.get("Retry-After", ""))
        hint = HINTS.get(reply.status_code, "").format(key=self._server.key_variable)
        raise InputError(f"{cause}; {hint}" if hint else cause)


def _pause(state: Any) -> float:
    own = FIRST_PAUSE * 2 ** (state.attempt_number - 1)
    return min(LONGEST_PAUSE, max(own, state.outcome.exception().pause))


def _likelihood(pair: tuple[str, str], choice: dict[str, Any]) -> Likelihood:
    """Tokens are counted from the end, since a server may count a BOS among the characters."""
    found = choice.get("logprobs") or {}
    if not found.get("tokens") or not choice["text"].endswith(pair[1]):
        raise InputError("it does not echo log-probabilities, so it cannot score")
    seam = found["text_offset"][-1] + len(found["tokens"][-1]) - len(pair[1])
    first = max(n for n, offset in enumerate(found["text_offset"]) if offset <= seam)
    own, best = found["token_logprobs"][first:], found["top_logprobs"][first:]
    greedy = all(mine >= max(top.values()) for mine, top in zip(own, best, strict=True))
    return Likelihood(sum(own), len(own), greedy)

"""Requests to a server: several at once, and again after a failure that may pass."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache
from itertools import islice
from queue import SimpleQueue
from ssl import SSLContext
from threading import Event, Thread
from typing import TypeVar
from urllib.parse import urlsplit

import httpx2

from posbias.console import say
from posbias.errors import InputError
from posbias.models.http_replies import Cause, Rejected, Reply, cause_in

ATTEMPTS = 5  # at a server that fails
FIRST_PAUSE = 1.0  # seconds
DOUBLINGS = 6  # of that pause, which then outlasts a quota by the minute
PATIENCE = 900.0  # seconds for which a busy server may answer nothing at all
FAILING = (408, 409, 425, 500, 502, 503, 504, 520, 521, 522, 523, 524)  # worth another try
BAD_REQUEST = (400, 403, 413, 422, 451)  # may be about one prompt alone
BUSY = (429, 498, 529)  # 498 is Groq's
_OVERLOADED = re.compile(r"overloaded|high demand|loading model|too many requests", re.IGNORECASE)
# With status 429: an empty account, a quota by the day, and a prompt above a minute's whole quota.
_USED_UP = re.compile(r"insufficient_quota|PerDay|per-day")
_ABOVE_THE_QUOTA = "Request too large"
_DELAY = re.compile(r"(?:retryDelay\W+|(?:retry|try again) in )(\d+(?:\.\d+)?) ?s", re.IGNORECASE)
NOT_FOUND = "check the model's name and that the address ends in /v1; some servers take only --chat"
NO_COMPLETION = "its reply is not an OpenAI completion"
OPENAI_KEY = "OPENAI_API_KEY"
# With its regional addresses, such as eu.api.openai.com.
_OPENAI_API = re.compile(r"https://([a-z]{2}\.)?api\.openai\.com(:443)?(/.*)?", re.I | re.ASCII)
OWN_FIELDS = ("model", "messages", "prompt", "stream")

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Server:
    url: str  # as in http://127.0.0.1:8000/v1
    concurrency: int = 8
    timeout: float = 120.0  # seconds of silence
    # The key itself is never kept. None: $OPENAI_API_KEY for OpenAI's API, and no key elsewhere.
    key_variable: str | None = None
    # Added to each request for a completion. They replace the usual fields, and None removes one.
    extra_fields: Mapping[str, object] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("the server's address must look like http://127.0.0.1:8000/v1")
        if self.key_variable and not self.key_variable.isidentifier():  # it may be the key itself
            raise InputError("--api-key-env takes the name of a variable, such as MY_API_KEY")
        if parts.username or parts.password or parts.query:
            raise InputError(f"give no key or query in the address; {self.key_advice}")
        if own := [name for name in OWN_FIELDS if name in self.extra_fields]:
            raise InputError(f"the request's field {own[0]!r} cannot be set")

    @property
    def identity(self) -> list[object]:
        """All of it that the answers depend on, for the keys under which they are kept."""
        address = self.url.rstrip("/")
        return [address, dict(self.extra_fields)] if self.extra_fields else [address]

    def key(self) -> str:
        """Empty if none is to be sent."""
        variable = self._variable_to_read
        key = os.environ.get(variable, "").strip() if variable else ""
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"${variable} holds characters that no key has")
        return key

    @property
    def key_advice(self) -> str:
        if variable := self._variable_to_read:
            return f"set the key in ${variable}"
        return (
            "if this server needs a key, pass --api-key-env NAME (in Python, api_key_env=) with "
            f"the variable that holds it. Unless named, ${OPENAI_KEY} goes only to OpenAI"
        )

    @property
    def _variable_to_read(self) -> str | None:
        return self.key_variable or (OPENAI_KEY if _OPENAI_API.fullmatch(self.url) else None)


class _Failing(Exception):
    """A failure that may pass. `pause` is the seconds that the server asks for."""

    def __init__(self, message: str, pause: float = 0.0) -> None:
        super().__init__(message)
        self.pause = pause


class _Busy(_Failing):
    """The server works, and is over a quota or its capacity."""


class Connection:
    """To one route of a server, for one call of `each`. `on_reply` sees even unfinished replies."""

    def __init__(self, server: Server, route: str, on_reply: Callable[[Reply], None]) -> None:
        self.url = server.url.rstrip("/") + route
        self._server = server
        self._on_reply = on_reply
        self._key = server.key()
        self._stopping = Event()
        self._last_answer = time.monotonic()
        self._has_waited = False
        self._client = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=server.timeout,
            verify=_certificates(),
            limits=httpx2.Limits(max_connections=server.concurrency),
        )

    def each(self, items: Iterable[T], work: Callable[[T], R]) -> Iterator[tuple[int, R]]:
        """As they finish. After a failure, the answers under way are still handed over."""
        finished: SimpleQueue[tuple[int, R] | BaseException] = SimpleQueue()

        def run(index: int, item: T) -> None:
            try:
                finished.put((index, work(item)))
            except InputError as error:
                finished.put(InputError(f"{self.url}: {error}"))
            except BaseException as error:
                finished.put(error)

        waiting = enumerate(items)
        running = 0
        failure = None
        try:
            while True:
                for numbered in islice(
                    waiting, 0 if failure else self._server.concurrency - running
                ):
                    # An executor's threads would keep Python alive, after Ctrl-C, until a reply.
                    Thread(target=run, args=numbered, daemon=True).start()
                    running += 1
                if not running:
                    break
                result = finished.get()
                running -= 1
                if isinstance(result, BaseException):
                    failure = failure or result
                    self._stopping.set()
                else:
                    yield result
        finally:
            self._stopping.set()
            self._client.close()
        if failure:
            raise failure

    def post(self, body: Mapping[str, object]) -> Reply:
        failures: Counter[type[_Failing]] = Counter()
        while True:
            try:
                return self._post_once(body)
            except _Failing as error:
                failures[type(error)] += 1
                if self._stopping.wait(self._backoff(error, failures[type(error)])):
                    raise InputError(str(error)) from None

    def pause_after(self, error: Rejected, attempts: int) -> None:
        """Shorter than after a failure, since the server itself works."""
        if self._stopping.wait(FIRST_PAUSE * attempts / 4):
            raise InputError(str(error))

    def _backoff(self, error: _Failing, attempts: int) -> float:
        """In seconds. Raises if it is time to give up."""
        if error.pause > PATIENCE:
            raise InputError(f"{error}; it asks for a pause of {error.pause / 60:.0f} minutes")
        if isinstance(error, _Busy):
            # Not by attempts: under a quota, other requests may take this one's turn many times.
            if time.monotonic() - self._last_answer > PATIENCE:
                raise InputError(f"{error}, and no answer for {PATIENCE / 60:.0f} minutes")
            if not self._has_waited:
                self._has_waited = True
                say(f"Waiting for the server, which is busy: {error}")
        elif attempts == ATTEMPTS:
            raise InputError(f"{error}, after {attempts} attempts")
        return max(error.pause, FIRST_PAUSE * 2 ** min(attempts - 1, DOUBLINGS))

    def _post_once(self, body: Mapping[str, object]) -> Reply:
        """A redirect is not followed, so the key reaches no other host."""
        try:
            response = self._client.post(self.url, json=body)
        except httpx2.TimeoutException:
            raise _Failing(f"no reply in {self._server.timeout:g} seconds") from None
        except httpx2.RequestError as error:
            raise _Failing(f"cannot be reached ({type(error).__name__})") from None
        if not response.is_success:
            raise self._failure(response.status_code, response)
        try:
            reply = self._reply_in(response)
        except ValueError:  # as when a proxy cuts the body short, or sends a page of its own
            raise Rejected(NO_COMPLETION, Cause.PASSING) from None
        self._on_reply(reply)
        if not reply.choices or reply.choices[0].is_blank:  # as when Gemini blocks a prompt
            is_filtered = cause_in(response.text) is Cause.FILTERED
            cause = Cause.FILTERED if is_filtered else Cause.UNKNOWN
            raise Rejected("a reply that holds no completion", cause)
        if not (choice := reply.choices[0]).is_finished:
            ending = "an error" if choice.error else f"{choice.finish_reason!r:.60}"
            raise Rejected(f"its reply ends with {ending}", Cause.PASSING)
        self._last_answer = time.monotonic()
        return reply

    def _reply_in(self, response: httpx2.Response) -> Reply:
        content = response.json()
        match content:  # OpenRouter has sent its status by the time that a provider fails
            case {"error": {"code": int(status)}} if status >= 400:
                raise self._failure(status, response)
            case {"error": dict() | str()} if not content.get("choices"):
                raise self._failure(502, response)
            case {"choices": None}:
                del content["choices"]
        return Reply.model_validate(content)

    def _failure(self, status: int, response: httpx2.Response) -> Exception:
        said = response.text.replace(self._key, "[key]") if self._key else response.text
        message = f"status {status}: {' '.join(said.split())[:300]!r}"
        if status in BUSY and _USED_UP.search(said):
            return InputError(f"{message}; the quota is used up")
        if status in BUSY and _ABOVE_THE_QUOTA in said:
            return Rejected(message, Cause.TOO_LONG)
        if status in BUSY or (status in FAILING and _OVERLOADED.search(said)):
            return _Busy(message, _seconds_to_wait(response))
        if status in FAILING:
            return _Failing(message, _seconds_to_wait(response))
        cause = Cause.TOO_LONG if status == 413 else cause_in(said)
        if status in (401, 403) or cause is Cause.NO_KEY:
            message += f"; {self._server.key_advice}"
        elif status == 404:
            message += f"; {NOT_FOUND}"
        if status in BAD_REQUEST and cause is not Cause.NO_KEY:
            return Rejected(message, cause, said)
        return InputError(message)


@cache
def _certificates() -> SSLContext:
    """Loading them takes longer than a quick answer does."""
    return httpx2.create_ssl_context()


def _seconds_to_wait(response: httpx2.Response) -> float:
    """The header holds seconds or a date. Gemini names the seconds only in the body."""
    retry_after = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    delay = _DELAY.search(response.text)
    return float(delay[1]) if delay else 0.0

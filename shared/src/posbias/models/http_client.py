"""Requests to a server: several at once, and again after a failure that may pass."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache
from itertools import islice
from ssl import SSLContext
from threading import Event
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import tenacity

from posbias.errors import InputError

ATTEMPTS = 5
FIRST_PAUSE = 1.0  # seconds; it doubles
LONGEST_PAUSE = 900.0  # a server that asks for more stops the command
PASSING = (408, 409, 425, 429, 500, 502, 503, 504)  # statuses that are worth another try
NOT_FOUND = "check the model's name and that the address ends in /v1; some servers take only --chat"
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
    extra_fields: Mapping[str, Any] = field(default_factory=dict, hash=False)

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
    def identity(self) -> list[Any]:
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


class Rejected(InputError):
    """A status that another try would not change."""

    def __init__(self, cause: str, status: int, said: str) -> None:
        super().__init__(cause)
        self.status, self.said = status, said


class _Passing(Exception):
    def __init__(self, cause: str, pause: float = 0.0) -> None:
        super().__init__(cause)
        self.pause = pause


class Connection:
    """To one route of a server, for one call of `each`."""

    def __init__(self, server: Server, route: str) -> None:
        self.url = server.url.rstrip("/") + route
        self._server, self._key, self._stopping = server, server.key(), Event()
        self._client = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=server.timeout,
            verify=_certificates(),
            limits=httpx2.Limits(max_connections=server.concurrency),
        )

    def each(self, items: Iterable[T], work: Callable[[T], R]) -> Iterator[tuple[int, R]]:
        """As they finish. After a failure, the answers under way are still handed over."""

        def numbered(index: int, item: T) -> tuple[int, R]:
            try:
                return index, work(item)
            except InputError as error:
                cause = str(error)
            except (ValueError, LookupError, TypeError, AttributeError):
                cause = "its reply is not an OpenAI completion"
            raise InputError(f"{self.url}: {cause}")

        waiting, failure = enumerate(items), None
        running: set[Future[tuple[int, R]]] = set()
        pool = ThreadPoolExecutor(self._server.concurrency)
        with self._client:
            try:
                while True:
                    room = 0 if failure else self._server.concurrency - len(running)
                    running |= {pool.submit(numbered, *item) for item in islice(waiting, room)}
                    if not running:
                        break
                    finished, running = wait(running, return_when=FIRST_COMPLETED)
                    for future in finished:
                        if error := future.exception():
                            failure = failure or error
                            self._stopping.set()
                        else:
                            yield future.result()
            finally:
                self._stopping.set()
                pool.shutdown(wait=False, cancel_futures=True)
        if failure:
            raise failure

    def post(self, body: dict[str, Any]) -> Any:
        stopped = tenacity.stop_when_event_set(self._stopping)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Passing),
            stop=tenacity.stop_after_attempt(ATTEMPTS) | stopped,
            wait=_pause,
            sleep=tenacity.sleep_using_event(self._stopping),
            reraise=True,
        )
        try:
            return retrying(self._post_once, body).json()
        except _Passing as error:
            raise InputError(f"{error}, after {ATTEMPTS} attempts") from None

    def _post_once(self, body: dict[str, Any]) -> httpx2.Response:
        """A redirect is not followed, so the key reaches no other host."""
        try:
            reply = self._client.post(self.url, json=body)
        except httpx2.TimeoutException:
            raise _Passing(f"no reply in {self._server.timeout:g} seconds") from None
        except httpx2.RequestError as error:
            raise _Passing(f"cannot be reached ({type(error).__name__})") from None
        if reply.is_success:
            return reply
        said = reply.text.replace(self._key, "[key]") if self._key else reply.text
        cause = f"status {reply.status_code}: {' '.join(said.split())[:300]!r}"
        if reply.status_code in PASSING:
            if (pause := seconds_to_wait(reply.headers.get("Retry-After", ""))) > LONGEST_PAUSE:
                raise InputError(f"{cause}; it asks for a pause of {pause / 60:.0f} minutes")
            raise _Passing(cause, pause)
        hints = {401: self._server.key_advice, 403: self._server.key_advice, 404: NOT_FOUND}
        hint = hints.get(reply.status_code)
        raise Rejected(f"{cause}; {hint}" if hint else cause, reply.status_code, said)


@cache
def _certificates() -> SSLContext:
    """Loading them takes longer than a quick answer does."""
    return httpx2.create_ssl_context()


def seconds_to_wait(retry_after: str) -> float:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return 0.0


def _pause(state: Any) -> float:
    return max(FIRST_PAUSE * 2 ** (state.attempt_number - 1), state.outcome.exception().pause)

"""A read-only client for Airflow's REST API: v1 in Airflow 2, v2 in Airflow 3."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import httpx
import tenacity
from pydantic_core import from_json

from planner.plan.problems import BadInput
from planner.plan.text import MAX_BYTES

Item = TypeVar("Item")
Result = TypeVar("Result")
AT_ONCE = 8
PAGE_SIZE = 100
TIMEOUT = httpx.Timeout(60, connect=10)
TRIES = 4
FIRST_DELAY, LONGEST_DELAY = 0.5, 30


class AirflowError(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Recoverable(AirflowError):
    retry_after = 0


class Unavailable(AirflowError):
    pass


class UnlimitedPool(AirflowError):
    """Airflow 2 answers 500 to any request whose answer would hold an unlimited pool."""


@dataclass
class Credentials:
    token: str = field(default="", repr=False)
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)


def check_url(url: str) -> str:
    """The address of an Airflow, without any API path that was pasted with it."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and httpx.URL(url.strip()).host and parts.port != 0
    except (ValueError, httpx.InvalidURL):
        valid = False
    if not valid or parts.query or parts.fragment:
        raise BadInput.because("Expected an address such as https://airflow.example.com.", ("url",))
    if "@" in parts.netloc:
        raise BadInput.because("Leave the user name and password out of the address.", ("url",))
    path = parts.path.rstrip("/").removesuffix("/api/v1").removesuffix("/api/v2").removesuffix("/home")
    return f"{parts.scheme}://{parts.netloc}{path}"


def segment(name: str) -> str:
    # A name that is only dots would be read as a step up the path.
    return quote(name, safe="") if name.strip(".") else "%2E" * len(name)


def _delay(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", 0)
    return min(
        max(asked, tenacity.wait_exponential_jitter(multiplier=FIRST_DELAY, jitter=FIRST_DELAY)(state)), LONGEST_DELAY
    )


class Client:
    def __init__(self, url: str, http: httpx.Client, threads: ThreadPoolExecutor) -> None:
        self.url, self.http, self.threads = url, http, threads
        self.api = ""
        self.version = ""

    @property
    def is_v2(self) -> bool:
        return self.api.endswith("v2")

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(Recoverable),
        stop=tenacity.stop_after_attempt(TRIES),
        wait=_delay,
        reraise=True,
    )
    def request(self, method: str, path: str, **options: Any) -> Any:
        try:
            with self.http.stream(method, self.url + path, **options) as response:
                body = bytearray()
                for piece in response.iter_bytes():
                    body += piece
                    if len(body) > MAX_BYTES:
                        raise AirflowError(f"Airflow's answer to {path} is larger than {MAX_BYTES // 2**20} MB.")
        except httpx.LocalProtocolError:
            raise AirflowError("The token holds a character that a header cannot.") from None
        except httpx.RequestError as error:
            raise Recoverable(f"Could not reach {self.url}: {str(error) or type(error).__name__}.") from None
        _raise_for_status(response, bytes(body[:300]), path)
        try:
            return from_json(body)
        except ValueError:
            raise AirflowError(f"The answer to {path} is not JSON. Is a login page in front of Airflow?", 404) from None

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", self.api + path, params=query)

    def optional(self, path: str, **query: Any) -> Any:
        """None if this Airflow does not have it, or does not let this user see it."""
        try:
            return self.get(path, **query)
        except AirflowError as error:
            if error.status in (403, 404):
                return None
            raise

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order. Work is handed out in batches, so a failure stops it soon and memory stays flat."""
        waiting = iter(items)
        while batch := list(islice(waiting, AT_ONCE * 20)):
            yield from self.threads.map(work, batch)

    def pages(self, path: str, key: str, **query: Any) -> Iterator[list[dict[str, Any]]]:
        """Airflow may clamp the page size without saying so, so offsets follow the rows received."""
        page = self.get(path, limit=PAGE_SIZE, offset=0, **query)
        yield page[key]
        offset = size = len(page[key])
        while page[key] and offset < (total := page.get("total_entries") or 0):
            offsets = range(offset, total, size)
            for page in self.each(lambda at: self.get(path, limit=PAGE_SIZE, offset=at, **query), offsets):
                yield page[key]
                if not page[key]:
                    return
            offset = offsets[-1] + len(page[key])

    def listing(self, path: str, key: str, **query: Any) -> list[dict[str, Any]]:
        return [row for page in self.pages(path, key, **query) for row in page]

    def log_in(self, credentials: Credentials) -> None:
        if credentials.token:
            if not (credentials.token.isascii() and credentials.token.strip().isprintable()):
                raise AirflowError("The token holds a character that a header cannot.")
            self.http.headers["Authorization"] = f"Bearer {credentials.token.strip()}"
        elif credentials.username:
            self.http.auth = httpx.BasicAuth(credentials.username, credentials.password)
        self._detect()
        if self.is_v2 and self.http.auth:
            self.http.auth = None  # type: ignore[assignment]
            login = {"username": credentials.username, "password": credentials.password}
            self.http.headers["Authorization"] = (
                f"Bearer {self.request('POST', '/auth/token', json=login)['access_token']}"
            )

    def _detect(self) -> None:
        refusal = AirflowError(f"{self.url} does not answer as Airflow 2 or 3 does. Is it the web UI's address?")
        for self.api in ("/api/v2", "/api/v1"):
            try:
                self.version = str(self.get("/version")["version"])
                return
            except AirflowError as error:
                if isinstance(error, Recoverable):
                    raise
                refusal = refusal if error.status == 404 else error
        raise refusal


def _raise_for_status(response: httpx.Response, start: bytes, path: str) -> None:
    """Bodies are never quoted: a proxy may echo the credentials in them."""
    status = response.status_code
    message = f"Airflow answered {status} to {path}."
    if response.is_redirect:
        target = response.headers.get("Location", "").partition("?")[0][:200]
        raise AirflowError(f"{message} Redirects are not followed; if {target} is Airflow, use its address.", status)
    if status in (401, 403):
        raise AirflowError(f"{message} Check the credentials, and that they have at least the Viewer role.", status)
    if status == 500 and b"inf is not of type" in start:
        raise UnlimitedPool(message, status)
    if status == 429 or status >= 500:
        error = Recoverable(f"{message} It did so {TRIES} times.", status)
        wait = response.headers.get("Retry-After", "")
        error.retry_after = int(wait) if wait.isdecimal() else 0
        raise error
    if status >= 300:
        raise AirflowError(message, status)


@contextmanager
def connect(url: str, credentials: Credentials, at_once: int = AT_ONCE) -> Iterator[Client]:
    threads = ThreadPoolExecutor(at_once)
    with httpx.Client(timeout=TIMEOUT, headers={"Accept": "application/json"}) as http:
        try:
            client = Client(check_url(url), http, threads)
            client.log_in(credentials)
            yield client
        except (KeyError, TypeError) as error:
            raise AirflowError(f"Airflow's answer was not in the shape expected ({error!r:.100}).") from error
        finally:
            threads.shutdown(cancel_futures=True)

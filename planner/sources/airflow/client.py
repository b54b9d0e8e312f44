"""A read-only client for Airflow's REST API: v1 in Airflow 2, v2 in Airflow 3."""

import random
import threading
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from math import inf
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx
from pydantic_core import from_json

from planner.plan.problems import BadInput
from planner.sources.airflow.transport import Answer, Cause, NoAnswer, Transport, event_loop
from planner.sources.loose import mapping, whole
from planner.wording import span

Item = TypeVar("Item")
Result = TypeVar("Result")
AT_ONCE = 8
PAGE_SIZE = 100
FIRST_DELAY, LONGEST_DELAY = 0.25, 5
QUICK_TRIES = 3
# When this many requests have failed while Airflow was up, more are likely to, and each gets fewer tries.
MANY_FAILURES = 4
MOST_LOGINS = 3  # For one request.
# Cheap requests that need a login and the database. There are two, as one odd DAG or pool can break its own list.
PROBES = ("/dags", "/pools")
PROBE_SECONDS = 5
# Airflow 3 answers 401 to an expired token, and 403 to one signed with another key. Airflow 2 answers either.
REFUSED = (401, 403)
# What reading an answer raises if it is not shaped as Airflow's are.
WRONG_SHAPE = (KeyError, IndexError, TypeError, ValueError, AttributeError)


class AirflowError(Exception):
    """A request failed. The message is safe to show: it holds nothing that the server sent but its status."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Unavailable(AirflowError):
    """Stop asking: Airflow as a whole stays unreachable or refuses the login, or the time is up.

    Every later request of the same client raises this at once.
    """


class UnlimitedPool(AirflowError):
    """Airflow 2 answers 500 to any request whose answer would hold an unlimited pool."""


class NotJson(AirflowError):
    """Something in front of Airflow answered in its place."""


class Recoverable(AirflowError):
    """Another try may go better."""

    retry_after = 0


@dataclass(frozen=True)
class Patience:
    """How long to wait, in seconds."""

    outage: float  # For Airflow to come back.
    answer: float  # For one answer, to its last byte.
    total: float = inf  # For everything, from the moment of connecting.


SYNC = Patience(outage=60, answer=60)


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


class Client:
    def __init__(
        self, url: str, credentials: Credentials, patience: Patience, transport: Transport, threads: ThreadPoolExecutor
    ) -> None:
        self.url = url
        self.threads = threads
        self.api = ""
        self.version = ""
        self._credentials = credentials
        self._patience = patience
        self._transport = transport
        self._deadline = monotonic() + patience.total
        self._authorization = ""
        self._logins = 0
        self._logging_in = threading.Lock()
        self._failures = 0
        self._waited_in_vain = False  # A request used up the time for an outage, though Airflow was up.
        self._stopped = threading.Event()
        self._stopped_by = AirflowError("The connection to Airflow is closed.")

    @property
    def is_v2(self) -> bool:
        return self.api.endswith("v2")

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", self.api + path, params=query)

    def optional(self, path: str, **query: Any) -> Any:
        """None if this Airflow does not have it, or does not let this user see it."""
        try:
            return self.get(path, **query)
        except AirflowError as error:
            if is_withheld(error):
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
        while page[key] and offset < (page.get("total_entries") or 0):
            offsets = range(offset, page["total_entries"], size)
            for page in self.each(lambda at: self.get(path, limit=PAGE_SIZE, offset=at, **query), offsets):
                yield page[key]
                if not page[key]:
                    return
            offset = offsets[-1] + len(page[key])

    def listing(self, path: str, key: str, **query: Any) -> list[dict[str, Any]]:
        return [row for page in self.pages(path, key, **query) for row in page]

    def request(self, method: str, path: str, **options: Any) -> Any:
        """Rides out an outage, and logs in again if the login has run out."""
        logins_left = MOST_LOGINS
        while True:
            logins, authorization = self._logins, self._authorization
            try:
                return self._send_patiently(method, path, authorization, options)
            except AirflowError as error:
                if isinstance(error, Unavailable) or error.status not in REFUSED:
                    raise
                can_log_in = logins_left > 0 and self._can_replace(authorization)
                has_expired = can_log_in and error.status == 401
                if not has_expired and not self._is_refused_everywhere(authorization):
                    raise  # The login is good, but its role may not read this.
                if not can_log_in:
                    raise self._give_up(error) from None
            logins_left -= 1
            with self._logging_in:
                if self._logins == logins:  # Otherwise another thread has done it meanwhile.
                    self._use_password()

    def log_in(self) -> None:
        """A token is used for as long as Airflow takes it, and the password after that."""
        token, username = self._credentials.token.strip(), self._credentials.username
        if token and not _fits_a_header(token):
            raise AirflowError("The token holds a character that a header cannot.")
        # Airflow tells its version to anyone, but a proxy in front of it may not.
        if token:
            self._authorization = f"Bearer {token}"
            try:
                return self._detect()
            except AirflowError as error:
                if not username or error.status not in REFUSED:
                    raise
        if username:
            self._authorization = self._basic_authorization()
        self._detect()
        if username:
            self._use_password()

    def close(self) -> None:
        self._stopped.set()
        self._transport.close()
        self.threads.shutdown(cancel_futures=True)

    def _detect(self) -> None:
        refusal = AirflowError(f"{self.url} does not answer as Airflow 2 or 3 does. Is it the web UI's address?")
        for api in ("/api/v2", "/api/v1"):
            self.api = api
            try:
                reply = self._send_patiently("GET", f"{api}/version", self._authorization, {})
            except (Unavailable, Recoverable):
                raise
            except AirflowError as error:
                if error.status != 404 and not isinstance(error, NotJson):
                    refusal = error
                continue
            if version := mapping(reply).get("version"):
                self.version = str(version)
                return
        raise refusal

    def _basic_authorization(self) -> str:
        return "Basic " + b64encode(f"{self._credentials.username}:{self._credentials.password}".encode()).decode()

    def _can_replace(self, authorization: str) -> bool:
        return bool(self._credentials.username) and authorization != self._basic_authorization()

    def _use_password(self) -> None:
        self._authorization = f"Bearer {self._new_token()}" if self.is_v2 else self._basic_authorization()
        self._logins += 1

    def _new_token(self) -> str:
        """A login that fails is not repeated, as that could lock the account."""
        login = {"username": self._credentials.username, "password": self._credentials.password}
        try:
            reply = self._send_patiently("POST", "/auth/token", "", {"json": login})
        except AirflowError as error:
            raise self._give_up(error) from None
        token = mapping(reply).get("access_token")
        if not isinstance(token, str) or not _fits_a_header(token):
            raise self._give_up(AirflowError("Airflow's answer to /auth/token holds no token."))
        return token

    def _send_patiently(self, method: str, path: str, authorization: str, options: dict[str, Any]) -> Any:
        began, tries, is_last_try = monotonic(), 0, False
        while True:
            tries += 1
            try:
                return self._send(method, path, authorization, self._patience.answer, options)
            except Recoverable as error:
                failure = error
            time_left = self._patience.outage - (monotonic() - began)
            if is_last_try:
                self._failures += 1
                self._waited_in_vain |= time_left <= 0
                raise failure
            if time_left <= 0 or tries >= self._tries_before_probing(failure):
                # If the rest of Airflow answers, either the outage has just ended or the fault is this path's own.
                is_last_try = self._is_up()
                if is_last_try:
                    continue
                if time_left <= 0:
                    lasted = f"{failure} Airflow was still unavailable after {span(monotonic() - began)}."
                    raise self._give_up(AirflowError(lasted, failure.status))
            backoff = min(FIRST_DELAY * 2 ** min(tries - 1, 10) * random.uniform(1, 1.5), LONGEST_DELAY)
            self._sleep(min(max(backoff, failure.retry_after), time_left, self._deadline - monotonic()))

    def _tries_before_probing(self, failure: Recoverable) -> float:
        # A 500 is Airflow's own. The others come from a proxy or the network, and a restart can hit any one request.
        if failure.status != 500 and not self._waited_in_vain:
            return inf
        return QUICK_TRIES if self._failures < MANY_FAILURES else 1

    def _sleep(self, seconds: float) -> None:
        self._stopped.wait(seconds)

    def _is_up(self) -> bool:
        for path in PROBES:
            try:
                self._send("GET", self.api + path, self._authorization, PROBE_SECONDS, {"params": {"limit": 1}})
            except Unavailable:
                raise
            except Recoverable:
                continue
            except AirflowError:
                pass  # A refusal is an answer too.
            return True
        return False

    def _is_refused_everywhere(self, authorization: str) -> bool:
        for path in PROBES:
            try:
                self._send_patiently("GET", self.api + path, authorization, {"params": {"limit": 1}})
            except Unavailable:
                raise
            except AirflowError as error:
                if error.status in REFUSED:
                    continue
            return False
        return True

    def _send(self, method: str, path: str, authorization: str, seconds: float, options: dict[str, Any]) -> Any:
        self._raise_if_stopped()
        headers = {"Authorization": authorization} if authorization else {}
        seconds = min(seconds, self._deadline - monotonic())
        try:
            answer = self._transport.send(method, self.url + path, seconds, headers=headers, **options)
        except NoAnswer as error:
            self._raise_if_stopped()
            raise self._error_for(error.cause, path) from None
        _raise_for_status(answer, self.url, path)
        try:
            return from_json(answer.body)
        except ValueError:
            message = f"The answer to {path} is not JSON. Is a login page in front of Airflow?"
            raise NotJson(message, answer.status) from None

    def _error_for(self, cause: Cause, path: str) -> AirflowError:
        message = f"Could not read {path} from {self.url}: {cause.value}."
        if cause is Cause.TOO_LARGE:
            return AirflowError(message)
        if cause is Cause.CERTIFICATE:
            return self._give_up(AirflowError(message))
        return Recoverable(message)

    def _raise_if_stopped(self) -> None:
        if monotonic() >= self._deadline:
            raise self._give_up(AirflowError(f"Airflow did not finish answering within {span(self._patience.total)}."))
        if self._stopped.is_set():
            raise self._give_up(self._stopped_by)

    def _give_up(self, reason: AirflowError) -> Unavailable:
        """Stop every thread's requests. They all report the first reason."""
        if not self._stopped.is_set():
            self._stopped_by = reason
            self._stopped.set()
        return Unavailable(str(self._stopped_by), self._stopped_by.status)


def is_withheld(error: AirflowError) -> bool:
    """Whether Airflow works, but does not have what was asked for or does not let this user see it."""
    if isinstance(error, Unavailable):
        return False
    return error.status in (403, 404) or isinstance(error, NotJson)


def _fits_a_header(token: str) -> bool:
    return bool(token) and token.isascii() and token.isprintable() and token == token.strip()


def _raise_for_status(answer: Answer, url: str, path: str) -> None:
    """Neither bodies nor headers are quoted: a proxy may echo the credentials in them."""
    status = answer.status
    message = f"Airflow answered {status} to {path}."
    if 300 <= status < 400:
        secure = url.replace("http://", "https://", 1)
        if secure != url and answer.headers.get("Location", "").startswith(f"{secure}/"):
            raise AirflowError(f"{message} Redirects are not followed. Use the address {secure}.", status)
        advice = "Use the address at which Airflow itself answers, with no login page in front of it."
        raise AirflowError(f"{message} Redirects are not followed. {advice}", status)
    if status in REFUSED:
        raise AirflowError(f"{message} Check the credentials, and that they have at least the Viewer role.", status)
    if status == 500 and b"inf is not of type" in answer.body[:300]:
        raise UnlimitedPool(message, status)
    if status in (408, 429) or status >= 500:
        error = Recoverable(message, status)
        error.retry_after = whole(answer.headers.get("Retry-After")) or 0
        raise error
    if status >= 400:
        raise AirflowError(message, status)


@contextmanager
def connect(url: str, credentials: Credentials, at_once: int = AT_ONCE, patience: Patience = SYNC) -> Iterator[Client]:
    url = check_url(url)
    with event_loop() as loop:
        client = Client(url, credentials, patience, Transport(loop), ThreadPoolExecutor(at_once))
        try:
            client.log_in()
            yield client
        except WRONG_SHAPE as error:
            # The error's own text can quote the answer.
            raise AirflowError(f"Airflow's answer was not in the shape expected ({type(error).__name__}).") from None
        finally:
            client.close()

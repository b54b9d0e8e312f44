"""HTTP exchanges, each with a limit on its whole length.

The timeouts of httpx are for each read, so a server that sends a byte now and then never meets them. Only a
cancellation ends such a request, which is why the exchanges run on an event loop of their own.
"""

import asyncio
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any

import httpx

from planner.plan.text import MAX_BYTES

CONNECT_SECONDS = 10


class Cause(Enum):
    """Why there was no answer. The library's own messages are not passed on: they can quote what the server sent."""

    TIMEOUT = "it did not answer in time"
    UNKNOWN_HOST = "its host name is not known"
    CERTIFICATE = "its certificate is not trusted"
    NOT_CONNECTED = "no connection could be made"
    BROKEN = "its answer broke off or was not HTTP"
    TOO_LARGE = f"its answer is larger than {MAX_BYTES // 2**20} MB"


class NoAnswer(Exception):
    def __init__(self, cause: Cause) -> None:
        super().__init__(cause.value)
        self.cause = cause


@dataclass
class Answer:
    status: int
    headers: httpx.Headers
    body: bytes


class Transport:
    """Any thread may send."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._http = httpx.AsyncClient(
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS), headers={"Accept": "application/json"}
        )
        self._is_closed = False

    def send(self, method: str, url: str, seconds: float, **options: Any) -> Answer:
        return asyncio.run_coroutine_threadsafe(self._send(method, url, seconds, options), self._loop).result()

    def close(self) -> None:
        """End the exchanges that are under way, and refuse new ones."""
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()

    async def _send(self, method: str, url: str, seconds: float, options: dict[str, Any]) -> Answer:
        if self._is_closed:
            raise NoAnswer(Cause.NOT_CONNECTED)
        body = bytearray()
        try:
            async with asyncio.timeout(seconds), self._http.stream(method, url, **options) as response:
                async for piece in response.aiter_bytes():
                    body += piece
                    if len(body) > MAX_BYTES:
                        raise NoAnswer(Cause.TOO_LARGE)
        except (TimeoutError, httpx.TimeoutException):
            raise NoAnswer(Cause.TIMEOUT) from None
        except (httpx.RequestError, httpx.InvalidURL, ssl.SSLError) as error:
            raise NoAnswer(_cause_of(error)) from None
        return Answer(response.status_code, response.headers, bytes(body))

    async def _close(self) -> None:
        self._is_closed = True
        under_way = asyncio.all_tasks() - {asyncio.current_task()}
        for task in under_way:
            task.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)
        await self._http.aclose()
        await self._loop.shutdown_asyncgens()


def _cause_of(error: Exception) -> Cause:
    link: BaseException | None = error
    while link is not None:
        if isinstance(link, socket.gaierror):
            return Cause.UNKNOWN_HOST
        if isinstance(link, ssl.SSLCertVerificationError):
            return Cause.CERTIFICATE
        link = link.__cause__ or link.__context__
    return Cause.NOT_CONNECTED if isinstance(error, httpx.ConnectError) else Cause.BROKEN


@contextmanager
def event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

"""httpx2 transports that log each request before it leaves, and each response as it passes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.request import getproxies

import httpx2
from anyio.to_thread import run_sync as in_thread

from turnlog.errors import InvalidArgumentError
from turnlog.integrations.exchange import AsyncTee, Exchange, Tee
from turnlog.integrations.recording import Recordings
from turnlog.projections.catalog import checked_name
from turnlog.store import BaseStore

_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)  # As the SDKs set.

chosen_session: ContextVar[str | None] = ContextVar("turnlog session", default=None)


@contextmanager
def in_session(session_id: str) -> Iterator[None]:
    """Calls that this thread or task makes in here belong to this session, on any transport."""
    token = chosen_session.set(checked_name(session_id))
    try:
        yield
    finally:
        chosen_session.reset(token)


class _Recorder:
    def __init__(self, store: BaseStore, session_id: str | None) -> None:
        self._recordings = Recordings.of(store)
        self._default = None if session_id is None else checked_name(session_id)

    def _session(self) -> str:
        if (name := chosen_session.get() or self._default) is None:
            raise InvalidArgumentError("give the transport a session, or call inside in_session()")
        return name


class RecordingTransport(_Recorder, httpx2.BaseTransport):
    """A request that cannot be logged is not sent."""

    def __init__(
        self,
        store: BaseStore,
        session_id: str | None = None,
        transport: httpx2.BaseTransport | None = None,
    ) -> None:
        super().__init__(store, session_id)
        self._transport = transport or (
            _Proxied() if getproxies() else httpx2.HTTPTransport(limits=_LIMITS)
        )

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        request.read()
        exchange = Exchange(self._recordings, request)
        try:
            exchange.begin(self._session(), request)
            response = self._transport.handle_request(request)
        except BaseException as error:
            exchange.ended(error)
            exchange.finish()
            raise
        if exchange.answered(response):
            exchange.finish()
        else:
            response.stream = Tee(response.stream, exchange)
        return response

    def close(self) -> None:
        self._transport.close()


class AsyncRecordingTransport(_Recorder, httpx2.AsyncBaseTransport):
    """The same, on asyncio or trio. It never blocks the event loop on the disk."""

    def __init__(
        self,
        store: BaseStore,
        session_id: str | None = None,
        transport: httpx2.AsyncBaseTransport | None = None,
    ) -> None:
        super().__init__(store, session_id)
        self._transport = transport or (
            _AsyncProxied() if getproxies() else httpx2.AsyncHTTPTransport(limits=_LIMITS)
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        await request.aread()
        exchange = Exchange(self._recordings, request)
        try:
            await in_thread(exchange.begin, self._session(), request)
            response = await self._transport.handle_async_request(request)
        except BaseException as error:
            exchange.ended(error)
            await exchange.finish_in_thread()
            raise
        if exchange.answered(response):
            await exchange.finish_in_thread()
        else:
            response.stream = AsyncTee(response.stream, exchange)
        return response

    async def aclose(self) -> None:
        await self._transport.aclose()


class EitherRecordingTransport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """For a sync or an async client. All calls go to one session, whatever the program chooses."""

    def __init__(self, store: BaseStore, session_id: str) -> None:
        self._session = session_id
        self._sync, self._async = RecordingTransport(store), AsyncRecordingTransport(store)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        with in_session(self._session):
            return self._sync.handle_request(request)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        with in_session(self._session):
            return await self._async.handle_async_request(request)

    def close(self) -> None:
        self._sync.close()

    async def aclose(self) -> None:
        await self._async.aclose()


class _Proxied(httpx2.BaseTransport):
    """Only a client reads HTTPS_PROXY and its like, and not once it has been given a transport."""

    def __init__(self) -> None:
        self._client = httpx2.Client(limits=_LIMITS)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        return self._client.send(request, stream=True, auth=httpx2.Auth())

    def close(self) -> None:
        self._client.close()


class _AsyncProxied(httpx2.AsyncBaseTransport):
    def __init__(self) -> None:
        self._client = httpx2.AsyncClient(limits=_LIMITS)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self._client.send(request, stream=True, auth=httpx2.Auth())

    async def aclose(self) -> None:
        await self._client.aclose()

"""One recorded HTTP call, from its logged request until its response is logged too."""

import gc
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any, Self
from weakref import finalize

import anyio
import httpx2
from anyio.to_thread import run_sync as in_thread
from msgspec.structs import replace

from turnlog.integrations import credentials
from turnlog.integrations.recording import Recordings
from turnlog.projections.wire import WIRES
from turnlog.sessions.recorded_events import RecordedResponse

_collecting = threading.local()
gc.callbacks.append(lambda phase, _: setattr(_collecting, "now", phase == "start"))


class Exchange:
    def __init__(self, recordings: Recordings, session: str, request: httpx2.Request) -> None:
        """Blocks until the request, whose body has been read, is durable."""
        self._secrets = credentials.Secrets(request)
        url = self._secrets.hidden_in(credentials.public_url(request.url))
        headers = credentials.request_headers(request)
        self._log = recordings[session].log_request(request.method, url, headers, request.content)
        formats = (name for name, wire in WIRES.items() if request.url.path.endswith(wire.path))
        self._response = RecordedResponse(0, ending="closed", format=next(formats, None))
        self._encoding = ""
        self.chunks: list[bytes] = []
        self._finishing = threading.Lock()
        self._unfinished = recordings.unfinished
        self._unfinished.add(self.finish)

    def answered(self, response: httpx2.Response) -> bool:
        """Whether its body is all here already."""
        headers = credentials.response_headers(response)
        headers = {name: self._secrets.hidden_in(value) for name, value in headers.items()}
        self._response = replace(self._response, status=response.status_code, headers=headers)
        if response.is_closed:
            self.chunks.append(response.content)
            self.ended()
        else:
            self._encoding = response.headers.get("content-encoding", "")
        return response.is_closed

    def ended(self, error: BaseException | None = None) -> None:
        if error is None:
            self._response = replace(self._response, ending="complete")
        elif isinstance(error, Exception):  # Anything else is the caller's own cancellation.
            message = self._secrets.hidden_in(str(error))
            kind = type(error).__name__
            self._response = replace(self._response, ending="failed", error=kind, message=message)

    def finish(self) -> None:
        """Log the response as far as it got, unless that has been done."""
        if getattr(_collecting, "now", False):
            # An abandoned stream is closed by the collector, perhaps while we hold a lock.
            return threading.Thread(target=self.finish, name="abandoned response").start()
        with self._finishing:
            if self.finish in self._unfinished:
                try:
                    self._log(self._response, self._secrets.hidden(self._decoded()))
                finally:
                    self._unfinished.discard(self.finish)
                    self.chunks = []
        return None

    async def finish_in_thread(self) -> None:
        with anyio.CancelScope(shield=True):
            await in_thread(self.finish)

    def _decoded(self) -> bytes:
        """As the caller reads it, so that it can be shown, searched for keys, and erased."""
        if not self._encoding:
            return b"".join(self.chunks)
        headers, body = {"content-encoding": self._encoding}, bytearray()
        with suppress(httpx2.DecodingError):
            for chunk in httpx2.Response(
                200, headers=headers, content=iter(self.chunks)
            ).iter_bytes():
                body += chunk
        return bytes(body)


class Tee(httpx2.SyncByteStream):
    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = stream, exchange
        finalize(self, exchange.finish)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._exchange.chunks.append(chunk)
                yield chunk
        except Exception as error:
            self._exchange.ended(error)
            raise
        self._exchange.ended()

    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            self._exchange.finish()


class AsyncTee(httpx2.AsyncByteStream):
    """It is no generator, since one that is abandoned could not await its own closing."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = stream, exchange
        self._chunks: AsyncIterator[bytes] = aiter(stream)
        finalize(self, exchange.finish)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            self._exchange.chunks.append(chunk := await anext(self._chunks))
        except Exception as error:
            self._exchange.ended(None if isinstance(error, StopAsyncIteration) else error)
            raise
        return chunk

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            await self._exchange.finish_in_thread()

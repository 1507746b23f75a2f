"""A request's body, handed to a thread as it arrives."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

import trio
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

from turnlog.disk import check_room

STALL_SECONDS = 120

_CHUNK_BYTES = 2**20
_writing: dict[str, "Body"] = {}


class Body:
    def __init__(self, request: Request, home: Path) -> None:
        self._request = request
        self._home = home
        self._ended = self._broken = False
        self._waiting = trio.CancelScope()
        self._over = trio.Event()

    def __iter__(self) -> Iterator[bytes]:
        """For the thread. What arrived before a break is given first."""
        while not (self._ended or self._broken):
            chunk = trio.from_thread.run(self._gather)
            check_room(self._home, len(chunk))
            yield chunk
        if self._broken:
            raise ClientDisconnect

    def break_off(self) -> None:
        self._broken = not self._ended
        self._waiting.cancel()

    @asynccontextmanager
    async def alone_on(self, upload: str) -> AsyncIterator[None]:
        """Break off an earlier request for the same upload: its client has given it up."""
        while earlier := _writing.get(upload):
            earlier.break_off()
            await earlier._over.wait()
        _writing[upload] = self
        try:
            yield
        finally:
            del _writing[upload]
            self._over.set()

    async def _gather(self) -> bytes:
        parts, size = [], 0
        while size < _CHUNK_BYTES and not (self._ended or self._broken):
            message: Message = {"type": "http.disconnect"}
            with trio.move_on_after(STALL_SECONDS) as self._waiting:
                message = await self._request.receive()
            parts.append(message.get("body", b""))
            size += len(parts[-1])
            if message["type"] == "http.disconnect":
                self._broken = True
            elif not message.get("more_body"):
                self._ended, self._broken = True, False
        return b"".join(parts)

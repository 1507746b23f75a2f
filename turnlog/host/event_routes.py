"""Routes that give a session's events, by the page or as they happen."""

from typing import Annotated

import msgspec
import trio
from msgspec import Meta, Struct
from starlette.responses import Response
from trio.to_thread import run_sync as in_thread

from turnlog.errors import InvalidArgumentError, TurnlogError
from turnlog.host.faults import problem_of
from turnlog.host.live import Live, LiveSessions
from turnlog.host.refusals import Problem
from turnlog.host.routes import Call, Routes
from turnlog.host.session_routes import SESSION
from turnlog.host.streaming import (
    EVENT_STREAM,
    KEEP_ALIVE,
    KEEP_ALIVE_SECONDS,
    Streamed,
    Write,
    message,
)
from turnlog.projections.transcript import Entry
from turnlog.session import Session
from turnlog.sessions.blocks import Count
from turnlog.sessions.payloads import well_formed

routes = Routes()

_BATCH = 64
_BATCH_BYTES = 256 * 2**10


class Delta(Struct, frozen=True):
    request: int
    offset: int
    """How many characters of this reply came before."""
    text: str


class Status(Struct, frozen=True):
    running: bool
    error: Problem | None


@routes.add("GET", f"{SESSION}/events")
async def list_events(
    call: Call,
    id: str,
    after: Count | None = None,
    before: Count | None = None,
    limit: Annotated[int, Meta(ge=1, le=500)] = 100,
) -> list[Entry]:
    """A page of events in order: the first after `after`, or else the last before `before`."""

    def page(session: Session) -> list[Entry]:
        session.journal.catch_up()
        last = session.version if before is None else min(session.version, before - 1)
        first = max(0, last - limit) if after is None else after
        return list(session.transcript(first, min(last, first + limit)))

    async with call.host.sessions.using(id) as live:
        return await in_thread(page, live.session)


@routes.add("GET", f"{SESSION}/stream", gives=EVENT_STREAM)
async def stream_events(call: Call, id: str) -> Response:
    """Server-sent events: `logged` entries, `delta`s of the reply under way, and its `status`.

    It starts after the version in the `Last-Event-ID` header, or else from the first event.
    """
    try:
        after = msgspec.convert(call.request.headers.get("last-event-id") or 0, Count, strict=False)
    except ValueError as error:
        raise InvalidArgumentError("Last-Event-ID must be the version of an event") from error
    async with call.host.sessions.using(id):
        return Streamed(_Stream(call.host.sessions, id, after).pour)


class _Stream:
    """It pulls from the log and from the live reply, so a slow reader costs only its own time."""

    def __init__(self, sessions: LiveSessions, name: str, after: int) -> None:
        self._sessions = sessions
        self._name = name
        self._version = after
        self._status: Status | None = None
        self._reply: list[str] = []
        self._fragments = self._characters = 0

    async def pour(self, write: Write) -> None:
        try:
            async with self._sessions.using(self._name) as live:
                await self._sessions.refresh(live)
                await self._follow(live, write)
        except TurnlogError as error:
            await write(message("status", Status(False, problem_of(error))))

    async def _follow(self, live: Live, write: Write) -> None:
        while True:
            live.check_exists()
            changed, running = live.changed.next, live.running
            status = Status(running or live.elsewhere, live.error)
            if self._version < live.session.version:
                await write(await in_thread(self._logged, live.session))
                continue
            news = self._delta(live)
            if status != self._status:
                self._status, news = status, news + message("status", status)
            if news:
                await write(news)
            if self._sessions.stopping and not running:
                return
            with trio.move_on_after(KEEP_ALIVE_SECONDS) as quiet:
                await changed.wait()
            if quiet.cancelled_caught:
                await write(KEEP_ALIVE)

    def _logged(self, session: Session) -> bytes:
        batch = bytearray()
        for entry in session.transcript(self._version, self._version + _BATCH):
            batch += b"id: %d\n%b" % (entry.version, message("logged", entry))
            self._version = entry.version
            if len(batch) > _BATCH_BYTES:
                break
        return bytes(batch)

    def _delta(self, live: Live) -> bytes:
        if live.streamed is not self._reply:
            self._reply, self._fragments, self._characters = live.streamed, 0, 0
        text = "".join(self._reply[self._fragments :])
        if not text or "\ud800" <= text[-1] <= "\udbff":  # Half an emoji waits for the other.
            return b""
        delta = Delta(live.streamed_request, self._characters, well_formed(text))
        self._fragments, self._characters = len(self._reply), self._characters + len(delta.text)
        return message("delta", delta)

"""One poll of the log serves every session, for what other processes write to it."""

from contextlib import suppress

import trio
from trio.to_thread import run_sync as in_thread

from turnlog.errors import SessionNotFoundError
from turnlog.host.exports import Exports
from turnlog.host.faults import survived
from turnlog.host.leftovers import BRINGS_WORK, was_left
from turnlog.host.live import Live, LiveSessions
from turnlog.host.recovery import Recovery
from turnlog.sessions.audit_events import Erased, ErasureFinished, ErasureStarted
from turnlog.sessions.log import CATALOG

POLL_SECONDS = 0.2

_WAKES = {*BRINGS_WORK, Erased.type}  # An erasure stops a turn, whoever is running it.


class Follower:
    def __init__(self, sessions: LiveSessions, exports: Exports, recovery: Recovery) -> None:
        self._sessions = sessions
        self._exports = exports
        self._recovery = recovery
        self._store = sessions.store
        self._ordinal = self._store.log.size()
        self._polling = trio.Lock()

    async def follow(self) -> None:
        while True:
            await trio.sleep(POLL_SECONDS)
            await self.catch_up()

    async def catch_up(self) -> None:
        """Act on all that had been logged when this was called."""
        log = self._store.log
        async with self._polling:
            with survived("the log could not be followed"):
                size = await in_thread(log.size)
                while self._ordinal < size:
                    ordinal, news = await in_thread(log.recorder.news, self._ordinal)
                    if not (news and await self._hear(news)):
                        return
                    self._ordinal = ordinal
                # Another host lets go of a session with no event to tell of it.
                await self._hear(
                    {live.stream: set() for live in self._sessions.open.values() if live.elsewhere}
                )

    async def _hear(self, news: dict[str, set[str]]) -> bool:
        """False if an outage cut it short, so that all of it must be heard again."""
        watched = {live.stream: live for live in self._sessions.open.values()}
        for stream, types in news.items():
            with (
                survived("a session could not be followed") as attempt,
                suppress(SessionNotFoundError),
            ):
                await self._hear_of(stream, types, watched.get(stream))
            if attempt.error and self._sessions.readiness.is_outage(attempt.error):
                return False
        return True

    async def _hear_of(self, stream: str, types: set[str], live: Live | None) -> None:
        if stream == CATALOG and types & {ErasureStarted.type, ErasureFinished.type}:
            self._sessions.readiness.hear_of_erasure()
            await self._let_go_of_files()
        if Erased.type in types:
            self._sessions.last_errors.pop(stream, None)
            if live:
                await self._sessions.heed_erasure(live)
        wake = bool(types & _WAKES)
        if wake and self._store.log.recorder.shared and not (live and live.running):
            self._recovery.expect_owner(stream)  # Or every host would race for every message.
            wake = False
        if live and not live.gone.is_set():
            await self._refresh(live.session.name, wake=wake)
        elif wake and (name := await in_thread(self._store.name_of, stream)):
            await self._refresh(name, wake=wake)

    async def _let_go_of_files(self) -> None:
        """A file that has been deleted keeps its bytes for as long as we have it open."""
        await self._exports.drop_erased()
        await in_thread(self._store.name_of, CATALOG)  # Any use of the index opens the new files.

    async def _refresh(self, name: str, *, wake: bool) -> None:
        async with self._sessions.using(name) as live:
            await self._sessions.refresh(live)
            if wake and await in_thread(was_left, live.session):
                self._sessions.wake(live)

"""One poll of the log serves every session, for what other processes write to it."""

from contextlib import suppress

import trio
from trio.to_thread import run_sync as in_thread

from turnlog.errors import TurnlogError
from turnlog.host.exports import Exports
from turnlog.host.leftovers import BRINGS_WORK, was_left
from turnlog.host.live import LiveSessions
from turnlog.sessions.audit_events import Erased, ErasureFinished, ErasureStarted
from turnlog.sessions.log import CATALOG

POLL_SECONDS = 0.2

_WAKES = {*BRINGS_WORK, Erased.type}  # An erasure stops a turn, whoever is running it.


class Follower:
    def __init__(self, sessions: LiveSessions, exports: Exports) -> None:
        self._sessions = sessions
        self._exports = exports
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
            with suppress(TurnlogError):
                size = await in_thread(log.size)
                while self._ordinal < size:
                    self._ordinal, news = await in_thread(log.recorder.news, self._ordinal)
                    if not news:
                        break
                    await self._hear(news)

    async def _hear(self, news: dict[str, set[str]]) -> None:
        watched = {live.stream: live for live in self._sessions.open.values()}
        for stream, types in news.items():
            live, wake = watched.get(stream), bool(types & _WAKES)
            with suppress(TurnlogError):
                if stream == CATALOG and types & {ErasureStarted.type, ErasureFinished.type}:
                    await self._let_go_of_files()
                if Erased.type in types:
                    self._sessions.last_errors.pop(stream, None)
                    if live:
                        await self._sessions.heed_erasure(live)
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
            await in_thread(live.session.journal.catch_up)
            live.moved()
            if wake and await in_thread(was_left, live.session):
                self._sessions.wake(live)

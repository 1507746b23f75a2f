"""What the host does unasked: recover sessions, follow other processes, and expire uploads."""

from contextlib import suppress

import trio
from trio.to_thread import run_sync as in_thread

from turnlog.errors import TurnlogError
from turnlog.host.live import LiveSessions, logger
from turnlog.projections.catalog import claims
from turnlog.session import Session
from turnlog.session.resumable import Resumables
from turnlog.sessions.control_events import ApprovalDecided, CancelAsked, CommandRan, Submitted

POLL_SECONDS = 0.2
SWEEP_SECONDS = 600

_BRINGS_WORK = {Submitted.type, ApprovalDecided.type, CommandRan.type, CancelAsked.type}


async def recover(sessions: LiveSessions) -> None:
    """Go on with every turn and queue that an owner left unfinished."""
    log = sessions.store.log
    for name in await in_thread(lambda: [claim.name for claim, _ in claims(log)]):
        try:
            async with sessions.using(name) as live:
                if await in_thread(_was_left, live.session):
                    sessions.wake(live)
        except TurnlogError as error:
            logger.warning("a session could not be recovered code=%s", error.code)


async def follow(sessions: LiveSessions) -> None:
    """One poll of the log serves every session, for what other processes write to it."""
    store, log = sessions.store, sessions.store.log
    ordinal, _ = await in_thread(log.latest)
    while True:
        await trio.sleep(POLL_SECONDS)
        with suppress(TurnlogError):
            ordinal, news = await in_thread(log.recorder.news, ordinal)
            watched = {
                live.session.journal.history.stream: name for name, live in sessions.open.items()
            }
            for stream, types in news.items():
                if (wake := bool(types & _BRINGS_WORK)) or stream in watched:
                    with suppress(TurnlogError):
                        if name := watched.get(stream) or await in_thread(store.name_of, stream):
                            await _catch_up(sessions, name, wake=wake)


async def sweep(resumables: Resumables) -> None:
    while True:
        await in_thread(resumables.expire)
        await trio.sleep(SWEEP_SECONDS)


async def _catch_up(sessions: LiveSessions, name: str, *, wake: bool) -> None:
    async with sessions.using(name) as live:
        await in_thread(live.session.journal.catch_up)
        live.moved()
        if wake and await in_thread(_was_left, live.session):
            sessions.wake(live)


def _was_left(session: Session) -> bool:
    """A program with its own loop has no owner, and its last message is not ours to answer."""
    journal = session.journal
    if journal.history.started.depth:  # Its parent's call goes on with it, or not at all.
        return False
    owned = journal.standing.epoch > 0 and journal.standing.version > journal.history.start.version
    return (owned and journal.standing.unfinished) or journal.control().has_work

"""What the host does unasked: recover sessions, expire uploads, sign the log, apply retention."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import trio
from trio.to_thread import run_sync as in_thread

from turnlog.api import Store
from turnlog.host import jobs
from turnlog.host.faults import logger, problem_of
from turnlog.host.leftovers import was_left
from turnlog.host.live import LiveSessions
from turnlog.host.worker import perform
from turnlog.projections.catalog import claims
from turnlog.replay import checkpoints
from turnlog.session.resumable import Resumables

SWEEP_SECONDS = 600
COLLECT_SECONDS = 6 * 3600


async def recover(sessions: LiveSessions) -> None:
    """Go on with every turn and queue that an owner left unfinished."""
    log = sessions.store.log
    for name in await in_thread(lambda: [claim.name for claim, _ in claims(log)]):
        with _survived("a session could not be recovered"):
            async with sessions.using(name) as live:
                if await in_thread(was_left, live.session):
                    sessions.wake(live)


async def sweep(resumables: Resumables) -> None:
    while True:
        await in_thread(resumables.expire)
        await trio.sleep(SWEEP_SECONDS)


async def sign(store: Store, seconds: float) -> None:
    while True:
        await trio.sleep(seconds)
        with _survived("a checkpoint could not be made"):
            if await in_thread(_has_unsigned_events, store):
                logger.info("checkpoint events=%d", (await perform(store, jobs.Sign())).size)


async def collect(store: Store, retention: timedelta) -> None:
    while True:
        with _survived("gc failed"):
            collected = await perform(store, jobs.Collect(retention))
            logger.info("gc sessions=%d objects=%d", len(collected.sessions), collected.objects)
        await trio.sleep(COLLECT_SECONDS)


def _has_unsigned_events(store: Store) -> bool:
    """A log that has shrunk counts too, so that the refusal to sign it is logged."""
    last = checkpoints.latest(store.home)
    return last is None or last.size != store.log.size()


@contextmanager
def _survived(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("%s code=%s", failure, problem_of(error).code)

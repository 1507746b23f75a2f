"""Take in a request's body for a session, in such a way that an erasure leaves none of it."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import TypeVar

import trio
from trio.to_thread import run_sync as in_thread

from turnlog.errors import SessionNotFoundError
from turnlog.host.bodies import Body
from turnlog.host.live import Live
from turnlog.host.routes import Call
from turnlog.session import Session
from turnlog.session.admission import refuse_if_child

# Apart from the threads that turns and small calls use, so that slow senders cannot starve those.
_uploading = trio.CapacityLimiter(32)

_T = TypeVar("_T")


async def receiving(
    call: Call, name: str, work: Callable[[Session, Iterator[bytes]], _T], upload: str | None = None
) -> _T:
    """Run `work` in a thread, with the request's body as it arrives."""
    sessions = call.host.sessions
    sessions.check_open_for_work()
    body, failure = Body(call.request, sessions.store.home), None
    async with (
        sessions.using(name) as live,
        body.alone_on(f"{name}/{upload}") if upload else nullcontext(),
    ):
        refuse_if_child(live.session.journal)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_break_off_if_erased, live, body)
            try:
                result = await in_thread(_kept, work, live.session, body, limiter=_uploading)
            except Exception as error:  # Raised below, where no group wraps it.
                failure = error
            nursery.cancel_scope.cancel()
        if failure:
            await sessions.heed_erasure(live)
            live.check_exists()
            raise failure
        live.moved()
        return result


async def _break_off_if_erased(live: Live, body: Body) -> None:
    await live.gone.wait()
    body.break_off()


def _kept(work: Callable[[Session, Iterator[bytes]], _T], session: Session, body: Body) -> _T:
    def chunks() -> Iterator[bytes]:
        yield from body
        keep_erasure_out(session)

    with session.journal.home.objects.pins.keeping():
        return work(session, chunks())


def keep_erasure_out(session: Session) -> None:
    """Until the work is done. A file that was written after an erasure would be left for good."""
    journal = session.journal
    with journal.home.objects.pins.pinned():
        if journal.home.history(session.name).stream != journal.history.stream:
            raise SessionNotFoundError("this session was erased")

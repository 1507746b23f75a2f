"""The sessions that the host has open: those that run, and those that someone watches."""

import logging
import traceback
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio
from trio.to_thread import run_sync as in_thread

from turnlog.api import Store
from turnlog.errors import (
    ApprovalNeededError,
    SessionBusyError,
    TurnCancelledError,
    TurnlogError,
)
from turnlog.host.refusals import Problem, ShuttingDownError
from turnlog.runtime.agent import Agent
from turnlog.session import Session
from turnlog.sessions.events import AssistantMessage, Event, RequestFailed, RequestSent

logger = logging.getLogger("turnlog.host")

BUSY_RETRY_SECONDS = 1

_ERRORS_KEPT = 1000


class Signal:
    """Wakes whoever took `next` before it fired, so nothing slips between a look and a wait."""

    def __init__(self) -> None:
        self.next = trio.Event()

    def fire(self) -> None:
        self.next, fired = trio.Event(), self.next
        fired.set()


class Live:
    """One open session. Watchers read from it at their own pace, and it keeps nothing for them."""

    def __init__(self, session: Session, host: "LiveSessions") -> None:
        self.session = session
        self.changed = Signal()
        self.running = False
        self.error = host.last_errors.get(session.name)
        self.streamed: list[str] = []
        """The text so far of the reply to `streamed_request`."""
        self.streamed_request = 0
        self.users = 0
        self.wanted = False
        """There may be work that the current run has not seen."""
        self._host = host
        self._news = trio.Event()

    @property
    def stopping(self) -> bool:
        return self._host.stopping

    async def news(self) -> None:
        await self._news.wait()
        self._news = trio.Event()

    def moved(self) -> None:
        """Something was logged from outside its run."""
        self._news.set()
        self.changed.fire()

    def hear(self, heard: str | Event) -> None:
        if isinstance(heard, str):
            self.streamed.append(heard)
        else:
            self._host.events[heard.type] += 1
            if isinstance(heard, RequestSent):  # Not before, as a run may find nothing to do.
                self.error = None
            if isinstance(heard, RequestSent | RequestFailed | AssistantMessage):
                self.streamed, self.streamed_request = [], self.session.requests
        self.changed.fire()


class LiveSessions:
    """A session leaves memory as soon as nothing runs in it and no one is using it."""

    def __init__(
        self, store: Store, agent_for: Callable[[Session], Agent], nursery: trio.Nursery
    ) -> None:
        self.store = store
        self.agent_for = agent_for
        self.open: dict[str, Live] = {}
        self.stopping = False
        self.events: Counter[str] = Counter()
        self.last_errors: dict[str, Problem] = {}
        """For the latest sessions to leave memory after a failed run."""
        self._nursery = nursery

    @asynccontextmanager
    async def using(self, name: str) -> AsyncIterator[Live]:
        if (live := self.open.get(name)) is None:
            session = await in_thread(lambda: self.store.session(name, create=False))
            live = self.open.setdefault(session.name, Live(session, self))
        live.users += 1
        try:
            yield live
        finally:
            self._let_go(live)

    def check_open_for_work(self) -> None:
        if self.stopping:
            raise ShuttingDownError("the host is shutting down. Try again when it is back.")

    def wake(self, live: Live) -> None:
        """Have its waiting work done, by the run that is under way or by a new one."""
        live.wanted = True
        if not live.running and not self.stopping:
            live.running = True
            live.users += 1
            self._nursery.start_soon(self._run, live)
        live.moved()

    async def drain(self) -> None:
        """Start no more turns, and wait for those under way."""
        self.stopping = True
        for live in list(self.open.values()):
            live.changed.fire()
            while live.running:
                await live.changed.next.wait()

    async def _run(self, live: Live) -> None:
        try:
            while live.wanted and not self.stopping:
                live.wanted, version = False, live.session.version
                await self._resume(live)
                # One message's failure must not hold up the rest, if it got anywhere at all.
                if live.error and live.session.version > version:
                    live.wanted |= bool(await in_thread(live.session.inbox.waiting))
        except TurnlogError as error:
            live.error = Problem(error.code, str(error))
        finally:
            live.running, live.streamed = False, []
            live.changed.fire()
            self._let_go(live)

    async def _resume(self, live: Live) -> None:
        try:
            agent = await in_thread(self.agent_for, live.session)
            await agent.resume(live.session, live.hear, supervisor=live)
        except (ApprovalNeededError, TurnCancelledError):
            pass  # The log shows it.
        except SessionBusyError:
            # Its owner should do the work, but may quit or be killed first.
            await trio.sleep(BUSY_RETRY_SECONDS)
            await in_thread(live.session.journal.catch_up)
            live.wanted |= (await in_thread(live.session.journal.control)).has_work
        except TurnlogError as error:
            logger.warning("turn failed code=%s", error.code)
            live.error = Problem(error.code, str(error))
        except Exception as error:
            live.error = unexpected(error)

    def _let_go(self, live: Live) -> None:
        live.users -= 1
        if not live.users:
            del self.open[name := live.session.name]
            self.last_errors.pop(name, None)
            if live.error:
                self.last_errors[name] = live.error
            if len(self.last_errors) > _ERRORS_KEPT:
                del self.last_errors[next(iter(self.last_errors))]


def unexpected(error: Exception) -> Problem:
    """Log where a fault of ours happened. Its message is left out: it may quote anyone."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("unexpected %s\n%s", type(error).__name__, frames)
    return Problem("INTERNAL", "the host met a fault of its own. Its log says where.")

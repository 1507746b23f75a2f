"""The agent loop: log, send, stream, run tools in parallel, log.

The schedule says what to do next, and has logged it by then. The loop does it, and keeps no state
of its own, so a turn goes the same way whether or not the process restarted in the middle.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar

import trio

from turnlog.errors import (
    ApprovalNeededError,
    AttachmentError,
    InvalidEventError,
    ProviderError,
    ToolMissingError,
    TurnlogError,
)
from turnlog.projections.recipes import Request
from turnlog.runtime.client import Client, wait_before_retry
from turnlog.runtime.compaction import Compaction
from turnlog.runtime.diagnosis import REFUSALS, diagnose
from turnlog.runtime.schedule import Action, Calls, Schedule
from turnlog.runtime.tools import Tool, ToolContext, failure
from turnlog.session import Session
from turnlog.sessions.blocks import ToolCall
from turnlog.sessions.events import AssistantMessage, Ending, Event, RequestFailed, TurnEnded

if TYPE_CHECKING:
    from turnlog.runtime.agent import Agent

Listener = Callable[[str | Event], None]
"""Hears text as it streams in, and each event once it is logged."""

CANCEL_POLL_SECONDS = 0.1

_NO_SUMMARY = "the model gave no complete summary"

_T = TypeVar("_T")


class Supervisor(Protocol):
    """A host that runs many sessions, and knows better than a poll when each has news."""

    @property
    def stopping(self) -> bool:
        """Start no further turn, and leave one that is cut short for the next owner to finish."""

    def will_retry(self, error: BaseException) -> bool:
        """Whether it will resume the session after this, so that the turn need not fail."""

    async def news(self) -> None:
        """Return when something may have been logged from outside the run."""


class Polling:
    stopping = False

    def will_retry(self, error: BaseException) -> bool:
        return False

    async def news(self) -> None:
        await trio.sleep(CANCEL_POLL_SECONDS)


class Loop:
    """One spell as a session's owner. It lasts until there is nothing left to do."""

    def __init__(
        self,
        agent: "Agent",
        session: Session,
        listener: Listener | None,
        supervisor: Supervisor | None = None,
    ) -> None:
        self._agent = agent
        self._session = session
        self._listener = listener or (lambda _: None)
        self._supervisor = supervisor or Polling()
        self.schedule = Schedule(agent, session, lambda: self._supervisor.stopping)
        self._client = Client()
        self._doing = trio.CancelScope()

    async def run(self, begin: Callable[[], Action | None]) -> AssistantMessage | None:
        """However this ends, what finished is kept and the session is ready for a next message."""
        try:
            action = await self._blocking(begin)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._watch_for_cancel)
                while action is not None:
                    following = None
                    with trio.CancelScope() as self._doing:
                        following = await self._do(action)
                    action = following or await self._blocking(self.schedule.next)
                nursery.cancel_scope.cancel()
        except BaseException as error:
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            ending: Ending | None = "failed" if isinstance(error, Exception) else "cancelled"
            left = self._supervisor.will_retry(error) or (
                ending == "cancelled" and self._supervisor.stopping
            )
            if left or isinstance(error, ApprovalNeededError | ToolMissingError):
                ending = None
            # If this fails too, the next owner settles what is open.
            with trio.CancelScope(shield=True), suppress(TurnlogError):
                await self._blocking(self.schedule.end, ending, left)
            # A later message's failure is in the log, and is not this caller's to hear of.
            if not (
                ending == "failed"
                and isinstance(error, TurnlogError)
                and self.schedule.outcome.answered
            ):
                raise error
        finally:
            with trio.CancelScope(shield=True):
                await self._client.aclose()
        return self.schedule.outcome.result()

    async def _do(self, action: Action) -> Action | None:
        match action:
            case Request():
                return await self._ask(action)
            case Calls():
                context = self._agent.tool_context(self._session, self.schedule.model, action.plan)
                async with trio.open_nursery() as nursery:
                    for tool, call in action.calls:
                        nursery.start_soon(self._call, tool, call, context)
                return None
            case Compaction():
                return await self._compact(action)

    async def _ask(self, request: Request) -> Compaction | None:
        try:
            reply = await self._send(request, self._session.log_request, self._listener)
        except ProviderError as error:
            if not (remedy := await self._blocking(self.schedule.healer.heal, error, request)):
                raise
            return None if remedy is True else remedy
        self.schedule.healer.accepted()
        self.schedule.pending += [reply] if reply.calls else [reply, TurnEnded()]
        return None

    async def _compact(self, plan: Compaction) -> Compaction | None:
        context = self._session.context
        log = partial(context.log_summary_request, plan.cut, plan.budget, plan.reason, plan.focus)
        summary: str | int
        try:
            reply = await self._send(await self._blocking(log), log, None)
            summary, usage = reply.text.strip(), reply.usage
            if not summary or reply.finish != "stop":
                await self._blocking(self._session.append, RequestFailed(_NO_SUMMARY))
                raise ProviderError(_NO_SUMMARY, REFUSALS[0])
        except ProviderError as error:
            too_long = diagnose(error) in ("overflow", "size")
            if too_long and (smaller := plan.halved()):
                return smaller
            # An outage is no reason to lose detail, and nor is anything short of an overflow.
            if plan.urgency == "asked" or not (too_long or error.status in REFUSALS):
                raise
            if plan.urgency == "prudent":
                return None
            summary, usage = min(plan.budget, plan.cut.bytes) // 4, None
        await self._blocking(context.compact, plan.cut, summary, plan.reason, usage)
        return None

    async def _send(
        self, request: Request, log_again: Callable[[], Request], on_text: Listener | None
    ) -> AssistantMessage:
        """Each attempt is a logged request, and each failure is logged with what had arrived."""
        model, pending = self.schedule.model, self.schedule.pending
        for retries in range(model.retries + 1):
            reply = model.new_reply()
            try:
                await self._client.send(model, request, reply, on_text or (lambda _: None))
                return reply.finished()
            except ProviderError as error:
                pending += filter(
                    None, [reply.so_far("failed"), RequestFailed(str(error), error.status)]
                )
                await self._blocking(self.schedule.flush)
                if retries == model.retries or not error.passing:
                    raise
                await trio.sleep(wait_before_retry(error, retries))
            except BaseException:
                pending += filter(None, [reply.so_far("interrupted" if on_text else "failed")])
                raise
            request = await self._blocking(log_again)
        raise AssertionError("the last attempt returns or raises")

    async def _call(self, tool: Tool, call: ToolCall, context: ToolContext) -> None:
        result = await tool.run(call, context)
        with trio.CancelScope(shield=True):  # What has finished is kept, even on a cancel.
            try:
                await self._blocking(self._session.append, result)
            except (InvalidEventError, AttachmentError) as error:
                refused = failure(call, f"the tool ran, but its result was refused: {error}")
                await self._blocking(self._session.append, refused)

    async def _watch_for_cancel(self) -> None:
        while True:
            await self._supervisor.news()
            while True:  # The action may change while we look, so look until the cancel is logged.
                doing = self._doing
                if not await trio.to_thread.run_sync(self.schedule.cancel_asked):
                    break
                doing.cancel()
                await trio.sleep(CANCEL_POLL_SECONDS / 10)

    async def _blocking(self, work: Callable[..., _T], *arguments: object) -> _T:
        try:
            return await trio.to_thread.run_sync(work, *arguments)
        finally:
            while self.schedule.logged:
                self.schedule.outcome.hear(event := self.schedule.logged.popleft())
                self._listener(event)

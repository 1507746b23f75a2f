"""What the owner of a session does next. It is read off the log, so recovery is no special case.

Everything here blocks, and is called in a thread. Each action is durable before it is returned.
"""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from turnlog.errors import ApprovalNeededError, SessionBusyError, StepLimitError, ToolMissingError
from turnlog.projections.control import Control, Waiting
from turnlog.projections.recipes import Request
from turnlog.runtime import compaction, modes
from turnlog.runtime.compaction import Compaction
from turnlog.runtime.healing import Healer
from turnlog.runtime.outcome import Outcome
from turnlog.runtime.tools import Tool, failure
from turnlog.session import Session
from turnlog.session.admission import redeem
from turnlog.session.inbox import key_of
from turnlog.session.ownership import Ownership, check_not_taken
from turnlog.sessions.blocks import ToolCall
from turnlog.sessions.control_events import (
    ApprovalAsked,
    ApprovalDecided,
    CompactionAsked,
    ModelChosen,
)
from turnlog.sessions.events import (
    Ending,
    Event,
    RequestFailed,
    ToolStarted,
    TurnEnded,
    UserMessage,
)
from turnlog.sessions.rules import OpenCall, closing_events, missing_result

if TYPE_CHECKING:
    from turnlog.runtime.agent import Agent


class Calls(Struct, frozen=True):
    calls: list[tuple[Tool, ToolCall]]
    plan: bool


Action = Request | Calls | Compaction


class Schedule:
    def __init__(self, agent: "Agent", session: Session, stopping: Callable[[], bool]) -> None:
        self._stopping = stopping
        self._agent = agent
        self._session = session
        self._journal = session.journal
        self._ownership: Ownership | None = None
        self._incoming: tuple[UserMessage, str | None] | None = None
        self._configured: tuple[ModelChosen | None] | None = None
        self._steps = 0
        self._may_compact = agent.compact
        self.model = agent.model
        self.outcome = Outcome()
        self.healer = Healer(session, compact=agent.compact)
        self.pending: list[Event] = []
        """What has happened and is not yet logged."""
        self.logged: deque[Event] = deque()
        """What is logged and the listener has not yet heard."""

    def begin(self, message: UserMessage | None, id: str | None, take_over: bool) -> Action | None:
        self._ownership = Ownership(self._journal, take_over=take_over)
        self._journal.tap = self.logged.append
        if self._journal.standing.waiting:
            self._session.append(RequestFailed("its owner stopped before a reply was logged"))
        self.healer.give_up()
        if message:
            self._incoming = message, id
            self.outcome = Outcome(message)
        elif id is not None:
            self.outcome = Outcome.of_retry(self._session, id)
        return self.next()

    def next(self) -> Action | None:
        """None when there is nothing left to do. The session is then no longer owned."""
        self.flush()
        while True:
            standing, control = self._journal.standing, self._journal.control()
            if control.cancel:
                self.healer.give_up()
                self._journal.transact(
                    lambda: (
                        closing_events(self._journal.standing, "cancelled")
                        or [TurnEnded("cancelled")]
                    )
                )
            elif standing.calls:
                if calls := self._start_calls(control):
                    return calls
            elif self._incoming:
                self._admit(*self._incoming, control)
            elif control.compaction:
                self._configure()
                if asked := compaction.on_request(self._session, control.compaction.focus):
                    return asked
                self._session.append(CompactionAsked(dropped=True))
            elif standing.owes_reply:
                return self._step()
            elif self._stopping():
                self._release(unfinished=control.has_work)
                return None
            elif self._journal.transact(self._next_message):
                self._steps = 0
            elif self._leave():
                return None

    def flush(self) -> None:
        events = self.pending.copy()
        self.pending.clear()
        self._session.append(*events)

    def end(self, ending: Ending | None, unfinished: bool) -> None:
        """Settle the turn, unless it is only waiting or is left `unfinished`, and let go."""
        settled = False
        try:
            if self._ownership is not None and ending:
                self.flush()
                self.healer.give_up()
                self._session.recover(ending)
            settled = not (unfinished or self._stopping())
        finally:
            self._release(unfinished=not settled)

    def cancel_asked(self) -> bool:
        with self._journal.lock:
            self._journal.catch_up()
            if self._journal.epoch is not None:
                check_not_taken(self._journal)
            return self._journal.control().cancel

    def _admit(self, message: UserMessage, id: str | None, control: Control) -> None:
        self._incoming, self._steps = None, 0
        self._session.recover()
        if control.inbox:  # It takes its place behind what was waiting.
            self.outcome.submission = self._session.inbox.add(message, id=id)
        else:
            self._configure()
            with self._journal.lock:
                redeem(self._journal, message.receipts)
                self._session.append(message, key=id and key_of(id))

    def _next_message(self) -> list[Event]:
        control = self._journal.control()
        return _taken(control.inbox[:1]) or modes.next_round(control.goal)

    def _steers(self) -> list[Event]:
        control = self._journal.control()
        steers = tuple(w for w in control.inbox if w.submission.mode == "steer")
        return [*_taken(steers), *modes.notices(control)]

    def _step(self) -> Request | Compaction:
        if self._steps >= self._agent.max_steps:
            raise StepLimitError(
                f"the model was still calling tools after {self._steps} steps. "
                "Send another message to go on."
            )
        self._configure()
        self._journal.transact(self._steers)
        self._session.decide_files()
        if self._may_compact and (due := compaction.before_full(self._session)):
            self._may_compact = False  # Once for each step, however little it freed.
            return due
        self._may_compact = self._agent.compact
        return self._session.log_request()

    def _configure(self) -> None:
        chosen = self._journal.control().model
        if self._configured != (chosen,):
            self.model = self._agent.configure(self._session, chosen)
            self._configured = (chosen,)

    def _start_calls(self, control: Control) -> Calls | None:
        """Log what becomes of each open call, and give back those that are to run now."""
        runnable: list[tuple[Tool, ToolCall]] = []
        plan = control.plan or self._agent.planning_above()

        def decide() -> list[Event]:
            runnable.clear()
            events: list[Event] = []
            for state, call in self._journal.open_calls():
                tool = self._agent.tools.get(call.name)
                events += self._fate(state, call, tool, plan, runnable)
            return events

        logged = self._journal.transact(decide)
        if runnable:
            self._steps += 1
            self.model = self._agent.model_in(self._session.home, control.model)
            return Calls(runnable, plan)
        calls, cancel = self._journal.standing.calls, self._journal.control().cancel
        if calls and not (logged or cancel) and all(call.approval == "asked" for call in calls):
            names = ", ".join(f"{c.name} ({c.id})" for _, c in self._journal.open_calls())
            raise ApprovalNeededError(f"the turn is waiting for approval of {names}")
        self._steps += not self._journal.standing.calls
        return None

    def _fate(
        self,
        state: OpenCall,
        call: ToolCall,
        tool: Tool | None,
        plan: bool,
        runnable: list[tuple[Tool, ToolCall]],
    ) -> list[Event]:
        if state.started:  # By an owner that is gone, since this one logs a result for each.
            if tool and tool.repeatable and (tool.read_only or not plan):
                runnable.append((tool, call))
                return []
            return [missing_result(state, "interrupted")]
        if state.approval == "denied" or self._incoming:
            return [missing_result(state, "interrupted")]
        if state.approval == "asked":
            return []
        if tool is None and state.approval:
            raise ToolMissingError(f"only the program that has the tool {call.name!r} can run it")
        if tool is None:
            return [
                failure(
                    call, f"there is no tool {call.name!r}. The tools are {[*self._agent.tools]}."
                )
            ]
        if plan and not tool.read_only:
            return [failure(call, modes.REFUSED_IN_PLAN)]
        if state.approval is None and tool.spec.needs_approval:
            if self._journal.history.started.depth:
                return [
                    ApprovalAsked(call.id),
                    ApprovalDecided(call.id, False, "A subagent cannot ask."),
                ]
            return [ApprovalAsked(call.id)]
        runnable.append((tool, call))
        return [ToolStarted(call.id)]

    def _leave(self) -> bool:
        """Let go, then look again: whoever added work just before could not have run it."""
        self._release()
        self._journal.refresh()
        if not self._journal.control().has_work:
            return True
        try:
            self._ownership = Ownership(self._journal)
        except SessionBusyError:
            return True
        self._journal.tap, self._configured = self.logged.append, None
        return False

    def _release(self, *, unfinished: bool = False) -> None:
        if self._ownership is not None:
            self._journal.tap = None
            self._ownership.close(unfinished=unfinished)
            self._ownership = None


def _taken(inbox: tuple[Waiting, ...]) -> list[Event]:
    return [
        UserMessage(w.submission.blocks, submission=w.submission.id, sources=(w.version,))
        for w in inbox
    ]

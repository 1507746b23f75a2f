"""Routes that start, read and steer sessions."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from msgspec import Meta, Struct
from trio.to_thread import run_sync as in_thread

from turnlog.errors import VersionConflictError
from turnlog.host.live import Live
from turnlog.host.routes import Call, Routes
from turnlog.projections.catalog import SessionInfo
from turnlog.session import Session
from turnlog.session.ownership import is_running
from turnlog.session.receipts import Receipt
from turnlog.sessions.blocks import Count, NonEmpty, ToolCall
from turnlog.sessions.control_events import Goal, Mode, Submitted
from turnlog.sessions.readings import Reading
from turnlog.store import new_name

routes = Routes()

SESSION = "/api/sessions/{id}"

_T = TypeVar("_T")


class StrictBody(Struct, frozen=True, forbid_unknown_fields=True):
    """Refusing unknown fields means that a client cannot believe it has set, say, a base URL."""


class NewSession(StrictBody, frozen=True):
    # Clients take "." and ".." out of a URL, so a session of that name could never be reached.
    id: Annotated[str, Meta(min_length=1, pattern=r"^(?!\.\.?$)")] | None = None


class NewFork(NewSession, frozen=True):
    at: Count | None = None


class NewMessage(StrictBody, frozen=True):
    text: str = ""
    receipts: Annotated[tuple[str, ...], Meta(max_length=1000)] = ()
    mode: Mode = "queue"
    id: Annotated[str, Meta(min_length=1, max_length=256)] | None = None


class NewCommand(StrictBody, frozen=True):
    line: NonEmpty
    receipts: Annotated[tuple[str, ...], Meta(max_length=1000)] = ()


class Decision(StrictBody, frozen=True):
    allowed: bool
    reason: str = ""


class Withdrawal(StrictBody, frozen=True):
    files: tuple[str, ...] = ()
    messages: tuple[Count, ...] = ()
    reason: str = ""


class Made(Struct, frozen=True):
    id: str


class CommandAnswer(Struct, frozen=True):
    answer: str


class Cancellation(Struct, frozen=True):
    cancelled: bool


class SessionState(Struct, frozen=True):
    id: str
    version: int
    requests: int
    running: bool
    is_child: bool
    model: str | None
    plan: bool
    goal: Goal | None
    inbox: list[Submitted]
    approvals: list[ToolCall]
    readings: list[Reading]
    children: tuple[str, ...]


@routes.add("GET", "/api/sessions")
async def list_sessions(call: Call) -> list[SessionInfo]:
    """Every session, oldest first."""
    return await in_thread(call.host.sessions.store.sessions)


@routes.add("POST", "/api/sessions", 201)
async def create_session(call: Call, body: NewSession) -> Made:
    """Start a session."""
    call.host.sessions.check_open_for_work()
    return Made((await in_thread(call.host.sessions.store.start, body.id or new_name())).name)


@routes.add("GET", SESSION)
async def get_session(call: Call, id: str) -> SessionState:
    """Where a session stands."""
    async with call.host.sessions.using(id) as live:
        return await in_thread(_state, live.session, live.running)


@routes.add("POST", f"{SESSION}/forks", 201)
async def fork_session(call: Call, id: str, body: NewFork) -> Made:
    """Start a session that inherits events 1 to `at`, by default all of them."""
    store = call.host.sessions.store
    return Made((await in_thread(lambda: store.fork(id, body.id, at=body.at))).name)


@routes.add("POST", f"{SESSION}/messages", 202)
async def submit_message(call: Call, id: str, body: NewMessage) -> Made:
    """Add a message to the inbox. A retry with the same `id` is logged once."""

    def submit(session: Session) -> str:
        call.host.sessions.agent_for(session)  # If no model can answer, say so now.
        attach = map(Receipt, body.receipts)
        return session.inbox.submit(body.text, attach, mode=body.mode, id=body.id)

    return Made(await _act(call, id, submit))


@routes.add("DELETE", f"{SESSION}/queue/{{submission}}", 204)
async def remove_message(call: Call, id: str, submission: str) -> None:
    """Take a waiting message out of the inbox."""
    await _act(call, id, lambda session: session.inbox.remove(submission), wake=False)


@routes.add("POST", f"{SESSION}/queue/{{submission}}/steer", 204)
async def steer_message(call: Call, id: str, submission: str) -> None:
    """Turn a waiting message into a steer."""
    await _act(call, id, lambda session: session.inbox.steer(submission))


@routes.add("POST", f"{SESSION}/commands")
async def run_command(call: Call, id: str, body: NewCommand) -> CommandAnswer:
    """Carry out a line such as `/plan off`, with its attachments, or refuse it whole."""

    def command(session: Session) -> tuple[str, bool]:
        agent = call.host.sessions.agent_for(session)
        answer = agent.command(session, body.line, map(Receipt, body.receipts))
        return answer, session.journal.control().has_work

    answer, has_work = await _act(call, id, command, wake=False)
    if has_work:
        await resume_session(call, id)
    return CommandAnswer(answer)


@routes.add("POST", f"{SESSION}/cancel")
async def cancel_turn(call: Call, id: str) -> Cancellation:
    """Stop the turn. What is queued goes on."""
    async with call.host.sessions.using(id) as live:  # It is allowed while the host drains.
        cancelled = await in_thread(_change, live, lambda session: session.inbox.cancel())
        if cancelled:
            call.host.sessions.wake(live)
        return Cancellation(cancelled)


@routes.add("POST", f"{SESSION}/resume", 204)
async def resume_session(call: Call, id: str) -> None:
    """Go on with an unfinished turn and the inbox."""
    await _act(call, id, call.host.sessions.agent_for)


@routes.add("POST", f"{SESSION}/approvals/{{call_id}}", 204)
async def decide_approval(call: Call, id: str, call_id: str, body: Decision) -> None:
    """Allow or deny a tool call that is waiting."""
    if body.allowed:
        await _act(call, id, lambda session: session.inbox.approve(call_id))
    else:
        await _act(call, id, lambda session: session.inbox.deny(call_id, body.reason))


@routes.add("POST", f"{SESSION}/withdrawals", 204)
async def withdraw(call: Call, id: str, body: Withdrawal) -> None:
    """Keep files and messages out of all later requests."""
    await _act(call, id, lambda s: s.withdraw(body.files, body.messages, body.reason), wake=False)


async def _act(call: Call, name: str, change: Callable[[Session], _T], *, wake: bool = True) -> _T:
    sessions = call.host.sessions
    sessions.check_open_for_work()
    async with sessions.using(name) as live:
        result = await in_thread(_change, live, change)
        if wake:
            sessions.wake(live)
        live.moved()
        return result


def _change(live: Live, change: Callable[[Session], _T]) -> _T:
    """The handle of a run that was just taken over can write nothing, so a new one is tried."""
    try:
        return change(live.session)
    except VersionConflictError:
        home = live.session.journal.home
        return change(Session(home, home.history(live.session.name)))


def _state(session: Session, running: bool) -> SessionState:
    with session.journal.lock:
        inbox, control, settings = (
            session.inbox.waiting(),
            session.journal.control(),
            session.settings,
        )
        return SessionState(
            session.name,
            session.version,
            session.requests,
            running or is_running(session.journal),
            bool(session.journal.history.started.depth),
            settings.model if settings else None,
            control.plan,
            control.goal,
            inbox,
            session.inbox.approvals(),
            session.readings(),
            control.children,
        )

"""What may follow what.

A session is in one of three phases:

    READY     nothing is owed
    WAITING   a request has been sent and has no outcome yet
    CALLING   the last reply made tool calls, and some have no result yet

`ALLOWED` says which events each phase accepts, and `advance` adds the checks that depend on an
event's content. Only CALLING holds anything up, because providers reject a call that has no
result. A request may stay unanswered for ever: its sender may have died.

Writing, resuming and verifying all go through `advance`, so they cannot disagree.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from turnlog.errors import DamageError, InvalidEventError, NewerFormatError
from turnlog.sessions.audit_events import Erased
from turnlog.sessions.control_events import ApprovalAsked, ApprovalDecided, TakenOver
from turnlog.sessions.events import (
    EVENT_TYPES,
    AssistantMessage,
    Compacted,
    CompactionStarted,
    Ending,
    Event,
    FilesDecided,
    Notice,
    Opaque,
    RequestFailed,
    RequestSent,
    SessionStarted,
    Settings,
    ToolResult,
    ToolStarted,
    TurnEnded,
    TurnRetried,
    UserMessage,
    Withdrawn,
)
from turnlog.sessions.recorded_events import ItemsAdded, RecordedRequest, RecordedResponse
from turnlog.sessions.records import Record

Phase = Literal["READY", "WAITING", "CALLING"]

_Types = tuple[type[Event], ...]

# A fork may start anywhere.
_ANY_TIME: _Types = (
    SessionStarted,
    Erased,
    TakenOver,
    Opaque,
    *(event for event in EVENT_TYPES.values() if event.aside),
)
_BETWEEN_CALLS: _Types = (
    *_ANY_TIME,
    Settings,
    UserMessage,
    Notice,
    FilesDecided,
    RequestSent,
    AssistantMessage,
    Withdrawn,
    CompactionStarted,
    Compacted,
    TurnEnded,
    TurnRetried,
)

ALLOWED: dict[Phase, set[type[Event]]] = {
    "READY": {*_BETWEEN_CALLS},
    "WAITING": {*_BETWEEN_CALLS, RequestFailed},
    "CALLING": {*_ANY_TIME, ApprovalAsked, ToolStarted, ToolResult},
}


class OpenCall(Struct, frozen=True, array_like=True):
    id: str
    link: tuple[int, int]
    started: bool = False
    approval: Literal["asked", "allowed", "denied"] | None = None
    denial: str = ""


class Standing(Struct, frozen=True, array_like=True, gc=False):
    """All that the rules need to know of a history. Its size does not depend on the length."""

    version: int = 0
    settings: int | None = None
    """The version of the settings in force."""
    has_messages: bool = False
    requests: int = 0
    waiting: int = 0
    """The number of our own request that has no outcome yet, if there is one."""
    calls: tuple[OpenCall, ...] = ()
    in_turn: bool = False
    """A request has been sent since the last turn ended or the last reply settled it."""
    owes_reply: bool = False
    epoch: int = 0
    """That of the latest owner. It comes from the headers, so `advance` leaves it alone."""

    @property
    def unfinished(self) -> bool:
        return self.in_turn or self.owes_reply or bool(self.calls)

    @property
    def phase(self) -> Phase:
        return "CALLING" if self.calls else "WAITING" if self.waiting else "READY"


Step = tuple[Standing, int | None, tuple[int, int] | None]
"""The standing after an event, and the request and the call that its header links to."""


def advance(now: Standing, event: Event) -> Step:
    """Raises InvalidEventError if `event` may not come next."""
    version = now.version + 1
    if type(event) not in ALLOWED[now.phase]:
        raise InvalidEventError(f"{event.type} cannot come next: {_owed(now, event)}")
    for source in event.sources:
        if isinstance(source, int) and not 0 < source < version:
            raise InvalidEventError(f"source {source} is not the version of an earlier event")

    request = link = None
    match event:
        case ItemsAdded():  # Out of its turn, as it is the commonest.
            after = replace(now, version=version)
        case UserMessage():
            after = replace(now, version=version, has_messages=True, waiting=0, owes_reply=True)
        case AssistantMessage():
            calls = tuple([OpenCall(c.id, (version, i)) for i, c in enumerate(event.calls)])
            if calls and len({call.id for call in calls}) < len(calls):
                raise InvalidEventError("two tool calls in one message have the same id")
            request = now.waiting or None
            # What arrived of a broken reply comes before the failure that ends its request.
            broken = event.finish in ("interrupted", "failed")
            waiting, goes_on = now.waiting if broken else 0, broken or bool(calls)
            after = replace(
                now,
                version=version,
                has_messages=True,
                waiting=waiting,
                calls=calls,
                in_turn=now.in_turn and goes_on,
                owes_reply=now.owes_reply and goes_on,
            )
        case RecordedRequest():
            after = replace(now, version=version, requests=(request := now.requests + 1))
        case RecordedResponse():
            if not 0 < (request := event.request) <= now.requests:
                raise InvalidEventError(f"there is no request {request} to answer")
            after = replace(now, version=version)
        case RequestSent():
            check_sendable(now)
            request = now.requests + 1
            after = replace(now, version=version, requests=request, waiting=request, in_turn=True)
        case TurnEnded():
            after = replace(now, version=version, waiting=0, in_turn=False, owes_reply=False)
        case ToolStarted() | ApprovalAsked() | ApprovalDecided():
            call = _open_call(now, event.call_id)
            calls = tuple([_moved_on(call, event) if c is call else c for c in now.calls])
            after, link = replace(now, version=version, calls=calls), call.link
        case ToolResult():
            call = _open_call(now, event.call_id)
            calls = tuple([c for c in now.calls if c is not call])
            after, link = replace(now, version=version, calls=calls), call.link
        case RequestFailed():
            after, request = replace(now, version=version, waiting=0), now.waiting
        case TurnRetried():
            after = replace(now, version=version, owes_reply=now.has_messages)
        case Compacted():
            if not 0 < event.upto < version:
                raise InvalidEventError(f"there is no event {event.upto} to compact up to")
            request = now.waiting or None
            after = replace(now, version=version, waiting=0, in_turn=now.owes_reply)
        case SessionStarted() if event.depth:  # The request in flight is its parent's.
            after = replace(now, version=version, waiting=0, in_turn=False, owes_reply=False)
        case Erased():
            calls = tuple([_voided(c) if c.link[0] in event.replaced else c for c in now.calls])
            after = replace(now, version=version, calls=calls)
        case Settings():
            _check_settings(event)
            after = replace(now, version=version, settings=version)
        case _:
            after = replace(now, version=version)
    return after, request, link


def follow(now: Standing, record: Record) -> Standing:
    """`advance` for an event that is already stored, where a broken rule means damage."""
    if type(record.event) is Opaque and record.stand_in is None:
        record.part(0)
        if record.type in EVENT_TYPES:
            raise NewerFormatError(
                f"event {record.version} is a {record.type} from a later release. Upgrade turnlog."
            )
    try:
        after, request, call = advance(now, record.event)
    except InvalidEventError as error:
        raise DamageError("rules", str(error), record.version) from error
    header = record.header
    if (header.request, header.call) != (request, call) and type(record.event) is not Opaque:
        raise DamageError("rules", "its header links to the wrong request or call", record.version)
    return after if header.epoch == after.epoch else replace(after, epoch=header.epoch)


def check_sendable(now: Standing) -> None:
    if now.calls:
        raise InvalidEventError(f"no request can be made yet: {_owed(now)}")
    if now.settings is None:
        raise InvalidEventError("no request can be made yet: call configure() to choose a model")
    if not now.has_messages:
        raise InvalidEventError("no request can be made yet: the session has no messages")


def closing_events(now: Standing, ending: Ending) -> list[Event]:
    """The events that settle whatever an unfinished turn left open."""
    events: list[Event] = [missing_result(call, ending) for call in now.calls]
    if now.waiting:
        events.append(RequestFailed(f"the turn was {ending} before a reply was logged"))
    return (
        [*events, TurnEnded(ending)]
        if events or now.in_turn or (now.owes_reply and ending != "interrupted")
        else []
    )


def missing_result(call: OpenCall, ending: Ending) -> ToolResult:
    if call.approval == "denied":
        text = f"The user denied this call, so it did not run. {call.denial}".rstrip()
        return ToolResult.of(call.id, text, outcome="denied")
    if call.started and ending == "cancelled":
        text = "Interrupted: the turn was cancelled while this tool ran. It may still act."
        return ToolResult.of(call.id, text, outcome="interrupted")
    if call.started:
        text = f"Outcome unknown: the turn was {ending} while this tool ran. It may have acted."
        return ToolResult.of(call.id, text, outcome="unknown")
    text = f"The turn was {ending} before this call had a result."
    return ToolResult.of(call.id, text, outcome="interrupted")


def _moved_on(call: OpenCall, event: ToolStarted | ApprovalAsked | ApprovalDecided) -> OpenCall:
    if call.started:
        raise InvalidEventError(f"tool call {call.id!r} has already started")
    match event, call.approval:
        case ToolStarted(), None | "allowed":
            return replace(call, started=True)
        case ApprovalAsked(), None:
            return replace(call, approval="asked")
        case ApprovalDecided(allowed=allowed, reason=reason), "asked":
            return replace(call, approval="allowed" if allowed else "denied", denial=reason)
    state = call.approval or "not asked for"
    raise InvalidEventError(f"{event.type} cannot come next: approval of {call.id!r} is {state}")


def _voided(call: OpenCall) -> OpenCall:
    """A call must not run with what erasure has left of its arguments."""
    return call if call.started else replace(call, approval="denied", denial="It was erased.")


def _open_call(now: Standing, call_id: str) -> OpenCall:
    for call in now.calls:
        if call.id == call_id:
            return call
    raise InvalidEventError(f"no tool call with the id {call_id!r} is waiting for a result")


def _check_settings(settings: Settings) -> None:
    names = [tool.name for tool in settings.tools]
    if len(set(names)) < len(names):
        raise InvalidEventError(f"two tools have the same name: {', '.join(names)}")
    if reserved := settings.options.keys() & {"model", "messages", "input", "tools"}:
        raise InvalidEventError(f"options cannot set {', '.join(sorted(reserved))}")


def _owed(now: Standing, event: Event | None = None) -> str:
    if now.calls:
        ids = ", ".join(repr(call.id) for call in now.calls)
        return f"tool calls {ids} have no result. Append their results, or call recover()."
    if isinstance(event, ToolStarted | ToolResult):
        return "no tool call is waiting for a result"
    if isinstance(event, RequestFailed):
        return "no request is waiting for a reply"
    return "it does not belong in a session"

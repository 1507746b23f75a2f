"""What a session is waiting to do: its inbox, its mode, its goal and its children."""

import re

from msgspec import Struct
from msgspec.structs import replace

from turnlog.sessions.control_events import (
    CancelAsked,
    ChildStarted,
    CompactionAsked,
    Goal,
    Mode,
    ModelChosen,
    PlanMode,
    Steered,
    Submitted,
    Unqueued,
)
from turnlog.sessions.events import (
    AssistantMessage,
    Compacted,
    CompactionStarted,
    Notice,
    SessionStarted,
    TurnEnded,
    UserMessage,
)
from turnlog.sessions.records import Record

_GOAL_REPORT = re.compile(r"\[goal: (done|blocked)\]\W*\Z", re.IGNORECASE)
_PRIORITY: dict[Mode, int] = {"steer": 0, "follow_up": 1, "queue": 2}


class Waiting(Struct, frozen=True):
    version: int
    submission: Submitted


class Control(Struct, frozen=True):
    inbox: tuple[Waiting, ...] = ()
    """In the order in which they will be taken."""
    cancel: bool = False
    plan: bool = False
    plan_told: bool | None = False
    """Whether the model's view says that plan mode is on. None if a summary may say either."""
    goal: Goal | None = None
    model: ModelChosen | None = None
    compaction: CompactionAsked | None = None
    children: tuple[str, ...] = ()

    @property
    def has_work(self) -> bool:
        return bool(self.inbox or self.compaction or (self.goal and self.goal.status == "active"))


def advance(now: Control, record: Record) -> Control:
    event = record.event
    if not event.aside:
        return _after_conversation(now, record)
    match event:
        case Submitted():
            return _queued(now, [*now.inbox, Waiting(record.version, event)])
        case Unqueued():
            return _without(now, event.id)
        case Steered():
            return _queued(
                now, [_steered(w) if w.submission.id == event.id else w for w in now.inbox]
            )
        case CancelAsked():
            return replace(now, cancel=True)
        case PlanMode():
            return replace(now, plan=event.on)
        case Goal() if event.status == "cleared":
            return replace(_without(now, event.submission), goal=None)
        case Goal():
            return replace(now, goal=event)
        case ModelChosen():
            return replace(now, model=event if event.choice else None)
        case CompactionAsked():
            return replace(now, compaction=None if event.dropped else event)
        case ChildStarted():
            return replace(now, children=(*now.children, event.name))
    return now


def _after_conversation(now: Control, record: Record) -> Control:
    pursuing = now.goal if now.goal and now.goal.status == "active" else None
    match event := record.event:
        case UserMessage():
            return _without(now, event.submission) if event.submission else now
        case AssistantMessage() if pursuing and (report := _GOAL_REPORT.search(event.text[-100:])):
            stated = all(waiting.submission.id != pursuing.submission for waiting in now.inbox)
            return replace(now, goal=replace(pursuing, status=report[1].lower())) if stated else now
        case TurnEnded() if now.cancel or event.ending in ("cancelled", "failed"):
            goal = replace(pursuing, status="paused") if pursuing else now.goal
            return replace(now, cancel=False, goal=goal)
        case Notice():
            return replace(now, plan_told=event.plan)
        case Compacted():
            return replace(now, plan_told=False if now.plan_told is False else None)
        case CompactionStarted():
            return replace(now, compaction=None)
        case SessionStarted():  # A fork takes over none of its parent's pending work.
            return Control(plan=now.plan, plan_told=now.plan_told, model=now.model)
    return now


def _queued(now: Control, inbox: list[Waiting]) -> Control:
    inbox.sort(key=lambda waiting: (_PRIORITY[waiting.submission.mode], waiting.version))
    return replace(now, inbox=tuple(inbox))


def _without(now: Control, submission: str) -> Control:
    return replace(now, inbox=tuple(w for w in now.inbox if w.submission.id != submission))


def _steered(waiting: Waiting) -> Waiting:
    return Waiting(waiting.version, replace(waiting.submission, mode="steer"))

"""Where two requests first differ, and which event is to blame: the way to find a cache miss."""

import re
from typing import Literal

from msgspec import Struct

from turnlog.attachments.objects import Objects
from turnlog.replay.caching import cache_break
from turnlog.replay.difference import difference, shared_length
from turnlog.replay.pieces import Pieces
from turnlog.replay.requests import Rebuilt, rebuild
from turnlog.sessions.events import Compacted, Settings, Withdrawn
from turnlog.sessions.history import History
from turnlog.sessions.records import Record

_SETTINGS = {"url": "base_url", "model": "model", "tools": "tools", "messages": "system"}
_SETTINGS |= {"system": "system", "instructions": "system"}


class Cause(Struct, frozen=True):
    version: int
    type: str
    reason: str


class Diff(Struct, frozen=True):
    """How the later of two requests stands to the earlier."""

    earlier: int
    later: int
    relation: Literal["same", "extends", "breaks"]
    """`extends` means that it only adds messages, so a provider's cache holds."""
    shared_bytes: int
    path: str | None = None
    """The first difference: `url`, or a place in the JSON such as `messages[3].content`."""
    before: str | None = None
    after: str | None = None
    """Excerpts from around the difference. None where that request has nothing."""
    cause: Cause | None = None
    """The event that broke the prefix, or else the first one that was added."""


def diff(history: History, objects: Objects, first: int, second: int) -> Diff:
    numbers = sorted((first, second))
    (old, new), pieces = rebuild(history, objects, *numbers)
    a, b = old.request, new.request
    shared = shared_length(a.body, b.body)
    if a.url != b.url:
        cause = (
            _cause(new, "the address") if new.event.aside else _broken_by(history, old, new, "url")
        )
        return Diff(a.number, b.number, "breaks", shared, "url", a.url, b.url, cause)
    if a.body == b.body:
        return Diff(a.number, b.number, "same", shared)
    if old.event.aside or new.event.aside:
        return _of_recorded(old, new, shared)
    found = difference(a.body, b.body)
    path, excerpts = found.path, (found.before, found.after)
    if shared >= _history_end(old, pieces):
        added = _carried(history, new, pieces, shared)
        cause = Cause(added.version, added.type, "") if added else None
        return Diff(a.number, b.number, "extends", shared, path, *excerpts, cause)
    cause = _broken_by(history, old, new, path, _carried(history, old, pieces, shared))
    return Diff(a.number, b.number, "breaks", shared, path, *excerpts, cause)


def _of_recorded(old: Rebuilt, new: Rebuilt, shared: int) -> Diff:
    """Another program may put the fields in any order, and a cache goes by their meaning."""
    a, b = old.request, new.request
    changed, found = cache_break(a.body, b.body)
    relation: Literal["extends", "breaks"] = "breaks" if changed else "extends"
    cause = _cause(new, changed)
    return Diff(a.number, b.number, relation, shared, found.path, found.before, found.after, cause)


def _cause(new: Rebuilt, changed: str) -> Cause:
    return Cause(new.version, new.event.type, changed and f"the program changed {changed}")


def _history_end(sent: Rebuilt, pieces: Pieces) -> int:
    """The length of a body without its last piece, which only closes the brackets."""
    return sent.event.length - pieces.length(sum(sent.event.recipe[-1]) - 1)


def _carried(history: History, sent: Rebuilt, pieces: Pieces, at: int) -> Record | None:
    """The event that the body carries at byte `at`."""
    for number in (n for first, count in sent.event.recipe for n in range(first, first + count)):
        at -= pieces.length(number)
        if at < 0 and (sources := pieces.piece(number).sources):
            return history.record(sources[0])
    return None


def _takes(record: Record, message: Record | None) -> bool:
    """Whether it takes some of that message out of the model's view, or puts some back."""
    match record.event:
        case Withdrawn(bars=bars, lifted=lifted, messages=versions) if message:
            files = {bar.attachment_id for bar in (*bars, *lifted)}
            return message.version in versions or not files.isdisjoint(message.event.sources)
        case Compacted(upto=upto) if message:
            return message.version <= upto
    return False


def _broken_by(
    history: History, old: Rebuilt, new: Rebuilt, path: str, changed: Record | None = None
) -> Cause | None:
    """Only an event with a reason can break a prefix. Of several, find the one that explains it."""
    between = history.read(old.version, new.version)
    breaks = [
        (r, reason) for r in between if isinstance(reason := getattr(r.event, "reason", None), str)
    ]
    breaks = [(r, why) for r, why in breaks if r.header.affects_request] or breaks
    changes = [r.event for r, _ in breaks if isinstance(r.event, Settings)]
    key, *deeper = re.split(r"[.\[]", path)
    in_history = key in ("messages", "input") and deeper[:1] != ["0]"]
    if taking := [found for found in breaks if _takes(found[0], changed)]:
        breaks = taking
    elif in_history or not changes:
        breaks.sort(key=lambda found: isinstance(found[0].event, Settings))
    else:  # Blame the change that gave the differing field its value.
        field = _SETTINGS.get(key, "options")
        wanted = getattr(changes[-1], field)
        breaks.sort(key=lambda found: getattr(found[0].event, field, None) != wanted)
    return next((Cause(record.version, record.type, reason) for record, reason in breaks), None)

"""What has been done to the store itself, folded from the catalog's audit events."""

from datetime import datetime
from typing import TypeVar

from msgspec import Struct

from turnlog.errors import DamageError
from turnlog.projections.transcript import time_of
from turnlog.sessions.audit_events import (
    Copied,
    ErasureFinished,
    ErasureStarted,
    Held,
    Imported,
    Released,
)
from turnlog.sessions.events import Event, StoreCreated
from turnlog.sessions.log import CATALOG, Log
from turnlog.sessions.records import Record

_E = TypeVar("_E", bound=Event)


class Hold(Struct, frozen=True):
    since: datetime
    by: str
    reason: str


def store_ids(log: Log) -> list[str]:
    """The id that it was made with, then that of each backup that it has come through."""
    if not isinstance(created := log.first(CATALOG).event, StoreCreated):
        raise DamageError("catalog", "the store's first event is missing")
    return [created.id, *(copied.id for _, copied in _of(log, Copied))]


def holds(log: Log) -> dict[str, Hold]:
    """Those in force, by stream."""
    found = {}
    for record in log.audits(CATALOG, Held, Released):
        record.part(0)
        match record.event:
            case Held(stream=stream, by=by, reason=reason):
                found[stream] = Hold(time_of(record), by, reason)
            case Released(stream=stream):
                found.pop(stream, None)
    return found


def erasures(log: Log, after: int = 0) -> list[tuple[Record, ErasureStarted]]:
    return _of(log, ErasureStarted, after)


def unfinished_erasures(log: Log) -> list[tuple[Record, ErasureStarted]]:
    if not (versions := log.audit_versions(CATALOG, [ErasureStarted.type, ErasureFinished.type])):
        return []
    finished = log.audit_versions(CATALOG, [ErasureFinished.type])
    return [] if finished[-1:] == versions[-1:] else erasures(log, max(finished, default=0))


def erased_streams(log: Log) -> set[str]:
    return {stream for _, erasure in erasures(log) for stream in erasure.erased}


def imports(log: Log) -> list[tuple[Record, Imported]]:
    return _of(log, Imported)


def imported_upto(log: Log) -> dict[str, int]:
    """For each stream that came in a bundle, the last version that did."""
    spans = sorted(span for _, event in imports(log) for span in event.spans)
    return {stream: last for stream, _, last in spans}


def _of(log: Log, kind: type[_E], after: int = 0) -> list[tuple[Record, _E]]:
    found = log.audits(CATALOG, kind, after=after)
    return [(r, r.event) for r in found if r.part(0) and isinstance(r.event, kind)]

"""Session names and the session list, both folded from the claims in the catalog stream."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec import Struct

from turnlog.attachments.index import Index
from turnlog.errors import DamageError
from turnlog.projections.following import checked_place
from turnlog.projections.transcript import time_of
from turnlog.sessions.events import SessionClaimed
from turnlog.sessions.log import CATALOG, Log
from turnlog.sessions.records import Position, Record

_PLACE = b"place/names"
_UNINDEXED_CLAIMS = 16  # Reading this many from the log is quicker than one write to the index.


class SessionInfo(Struct, frozen=True):
    name: str
    version: int
    created: datetime
    updated: datetime
    forked_from: str | None = None
    forked_at: int | None = None
    child_of: str | None = None


def claims(log: Log, after: int = 0) -> Iterator[tuple[SessionClaimed, Record]]:
    for record in log.read(CATALOG, after):
        record.part(0)
        if isinstance(record.event, SessionClaimed):
            yield record.event, record


def session_list(log: Log) -> list[SessionInfo]:
    """Every session, oldest first."""
    names: dict[str, str] = {}
    sessions = []
    for claim, _ in claims(log):
        names[claim.stream] = claim.name
        try:
            first, last = log.first(claim.stream), log.last(claim.stream)
        except DamageError as error:
            error.session = claim.name
            raise
        parent = first.header.parent
        sessions.append(
            SessionInfo(
                claim.name,
                last.version,
                created=time_of(first),
                updated=time_of(last),
                forked_from=names.get(parent.stream) if parent else None,
                forked_at=parent.version if parent else None,
                child_of=names.get(getattr(first.event, "child_of", "")),
            )
        )
    return sessions


def look_up(log: Log, index: Index, name: str) -> str | Position:
    """The stream that has this name. If none has, the head that a claim on it must follow."""
    saved, stream = index.get(_PLACE, _key(name))
    head = checked_place(log, index, saved)
    if head is None:
        saved = None
    elif stream is not None:
        return stream.decode()
    found: dict[bytes, bytes] = {}
    for record in log.read(CATALOG, head.version if head else 0):
        record.part(0)
        head = record.position
        if isinstance(record.event, SessionClaimed):
            found[_key(record.event.name)] = record.event.stream.encode()
    if head is None:
        raise DamageError("catalog", "the store's first event is missing")
    if len(found) >= _UNINDEXED_CLAIMS:
        index.put({**found, _PLACE: msgspec.msgpack.encode(head)}, given=(_PLACE, saved))
    return found[_key(name)].decode() if _key(name) in found else head


def _key(name: str) -> bytes:
    return b"name/" + name.encode()

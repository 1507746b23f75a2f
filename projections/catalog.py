"""Session names and the session list, both folded from the claims in the catalog stream."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec import Struct

from turnlog.attachments.index import Index
from turnlog.errors import DamageError, InvalidArgumentError, SessionNotFoundError
from turnlog.projections import custody
from turnlog.projections.following import checked_place
from turnlog.projections.transcript import time_of
from turnlog.sessions.events import SessionClaimed
from turnlog.sessions.log import CATALOG, Log
from turnlog.sessions.payloads import well_formed
from turnlog.sessions.records import Position, Record

MAX_NAME_BYTES = 256
PREFIX = b"claim/"

_PLACE = b"place/claims"
_UNINDEXED_CLAIMS = 16  # Reading this many from the log is quicker than one write to the index.


class SessionInfo(Struct, frozen=True):
    name: str
    version: int
    created: datetime
    updated: datetime
    forked_from: str | None = None
    forked_at: int | None = None
    child_of: str | None = None
    held: bool = False


def claims(log: Log) -> Iterator[tuple[SessionClaimed, Record]]:
    for record in _catalog(log, 0):
        if isinstance(record.event, SessionClaimed):
            yield record.event, record


def session_list(log: Log) -> list[SessionInfo]:
    """Every session, oldest first."""
    names: dict[str, str] = {}
    sessions, held = [], custody.holds(log)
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
                held=claim.stream in held,
            )
        )
    return sessions


def look_up(log: Log, index: Index, name: str) -> str | Position:
    """The stream that has this name. If none has, the head that a claim on it must follow."""
    generation, (saved, version) = index.generation(), index.get(_PLACE, _key(name))
    head = checked_place(log, index, saved)
    if head is None:
        saved, generation = None, index.generation()
    # The claim itself is read, as it may have been erased since.
    elif version and isinstance(claim := log.record(CATALOG, int(version)).event, SessionClaimed):
        return claim.stream
    found: dict[bytes, bytes] = {}
    stream = None
    for record in _catalog(log, head.version if head else 0):
        head = record.position
        if isinstance(claim := record.event, SessionClaimed):
            found[_key(claim.name)] = b"%d" % record.version
            stream = claim.stream if claim.name == name else stream
    if head is None:
        raise DamageError("catalog", "the store's first event is missing")
    if len(found) >= _UNINDEXED_CLAIMS:
        index.put({**found, _PLACE: msgspec.msgpack.encode(head)}, generation, (_PLACE, saved))
    return stream or head


def checked_name(name: str) -> str:
    if not isinstance(name, str) or not 0 < len(well_formed(name).encode()) <= MAX_NAME_BYTES:
        raise InvalidArgumentError(f"a session's name must be text of 1 to {MAX_NAME_BYTES} bytes")
    return well_formed(name)


def no_such_session(log: Log, name: str, where: str = "") -> SessionNotFoundError:
    erased = ". If it was erased, its name went with it." if custody.erased_streams(log) else ""
    return SessionNotFoundError(f"there is no session {name!r}{where}{erased}")


def _catalog(log: Log, after: int) -> Iterator[Record]:
    erased: set[int] = set()
    for record in log.read(CATALOG, after):
        if record.parts[0] is None and record.version not in erased:
            erased = {version for _, e in custody.erasures(log) for version in e.claims}
            if record.version not in erased:
                record.part(0)
        yield record


def _key(name: str) -> bytes:
    return PREFIX + name.encode()

"""The log: streams of hash-chained events, checked as they are read."""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from eventsourcing.persistence import StoredEvent

from turnlog.errors import DamageError, VersionConflictError
from turnlog.sessions import payloads, records
from turnlog.sessions.commits import CommitQueue
from turnlog.sessions.events import Event, StoreCreated
from turnlog.sessions.records import NO_HASH, Header, Position, Record, Row
from turnlog.sessions.sqlite import Recorder

CATALOG = "store"
"""The stream that holds the store's id and the claims on session names."""

_PAGE = 512


ORIGIN = Position("", 0, NO_HASH)
"""What the first event of all follows, in any stream but a fork's."""


def new_id() -> str:
    return secrets.token_urlsafe(12)


def now() -> int:
    return time.time_ns() // 1000


def seal(stream: str, head: Position, event: Event, actor: bytes | None = None) -> Record:
    """Seal an event that the rules of turns do not concern."""
    event, payload = payloads.admit(event)
    parent = None if head.stream in (stream, ORIGIN.stream) else head
    header = Header(now(), event.affects_request, actor=actor, parent=parent)
    return records.seal(stream, head, header, event, [payload])


class Log:
    """Safe to share between threads. Other processes may use the same file."""

    def __init__(self, path: Path) -> None:
        self.recorder = Recorder(path, _first_row)
        self._commits = CommitQueue(self._commit)

    def close(self) -> None:
        self.recorder.close()

    def append(self, sealed: list[Record]) -> None:
        """Write all of the records durably. If any version is taken, write none and raise."""
        if not self._commits.submit(sealed):
            raise VersionConflictError(
                f"another writer has changed the session since version {sealed[0].version - 1}, "
                "so nothing was written. Refresh it and try again."
            )

    def read(self, stream: str, after: int = 0, upto: int | None = None) -> Iterator[Record]:
        """The stream's own events with versions in (after, upto], each checked against the last.

        A missing or altered event is an error, never a shorter history.
        """
        version = after
        # Starting one early brings the hash that the first event must follow.
        for record in _chained(self._rows(stream, after - 1, upto), after):
            version = record.version
            yield record
        if upto is not None and version < upto:
            raise _missing(version + 1)

    def first(self, stream: str) -> Record:
        return next(_chained(self._ends(stream, 1, last=False), 0))

    def last(self, stream: str) -> Record:
        rows = self._ends(stream, 2, last=True)
        return next(_chained(reversed(rows), rows[0].originator_version - 1))

    def holds(self, position: Position) -> bool:
        """Whether this very event is in the log. Derived data is trusted only if it is."""
        rows = self._rows(position.stream, position.version - 1, position.version)
        return any(records.stored_hash(position.version, r.state) == position.hash for r in rows)

    def latest(self) -> tuple[int, Position]:
        """The last event in the whole store, and its ordinal."""
        with self.recorder.use():
            [row] = self.recorder.select_notifications(self.recorder.max_notification_id(), 1)
        digest = records.stored_hash(row.originator_version, row.state)
        return row.id, Position(str(row.originator_id), row.originator_version, digest)

    def notifications(
        self, after: int, upto: int, types: Sequence[str] = ()
    ) -> Iterator[Record | DamageError]:
        """Every stream's events with ordinals in (after, upto], or those of some types."""
        heads: dict[str, tuple[int, bytes]] = {}
        while True:
            with self.recorder.use():
                page = self.recorder.select_notifications(after + 1, _PAGE, upto, types)
            for row in page:
                stream, version, after = str(row.originator_id), row.originator_version, row.id
                try:
                    if (head := heads.get(stream)) and head[0] == version - 1:
                        record = records.unseal(stream, version, row.topic, row.state, head[1])
                    else:
                        [record] = self.read(stream, version - 1, version)
                except DamageError as error:
                    yield error
                else:
                    heads[stream] = version, record.hash
                    yield record
            if len(page) < _PAGE:
                return

    def _ends(self, stream: str, count: int, *, last: bool) -> Sequence[StoredEvent]:
        with self.recorder.use():
            rows = self.recorder.select_events(stream, desc=last, limit=count)
        if not rows:
            raise DamageError("chain", "all of its events are missing")
        return rows

    def _rows(self, stream: str, after: int, upto: int | None) -> Iterator[StoredEvent]:
        size = _PAGE
        while True:
            try:
                with self.recorder.use():
                    page = self.recorder.select_events(stream, gt=after, lte=upto, limit=size)
            except DamageError as error:
                if size == 1:
                    raise DamageError(error.check, error.detail, max(after, 0) + 1) from error
                size = 1  # Go on one at a time, to name the event that cannot be read.
                continue
            yield from page
            if len(page) < size:
                return
            after = page[-1].originator_version

    def _commit(self, batch: list[list[Record]]) -> list[bool]:
        rows = records.rows([*chain.from_iterable(batch)])
        return self.recorder.insert_batch(rows, [*map(len, batch)])


def _chained(rows: Iterable[StoredEvent], after: int) -> Iterator[Record]:
    """Unseal consecutive rows of one stream. The row at `after` only lends its hash."""
    previous, version = NO_HASH, None
    for row in rows:
        if version is not None and row.originator_version != version + 1:
            raise _missing(version + 1)
        version = row.originator_version
        if version == after:
            previous = records.stored_hash(version, row.state)
            continue
        if previous == NO_HASH and row.topic not in ("session/started", "store/created"):
            raise _missing(version - 1)
        record = records.unseal(str(row.originator_id), version, row.topic, row.state, previous)
        previous = record.hash
        yield record


def _first_row() -> Row:
    [row] = records.rows([seal(CATALOG, ORIGIN, StoreCreated(new_id()))])
    return row


def _missing(version: int) -> DamageError:
    return DamageError("chain", "the event is missing", version)

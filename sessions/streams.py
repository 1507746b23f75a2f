"""Streams of hash-chained events, checked as they are read, from a log or from a bundle."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

from eventsourcing.persistence import StoredEvent

from turnlog.errors import DamageError
from turnlog.sessions import records
from turnlog.sessions.events import Event
from turnlog.sessions.records import NO_HASH, Position, Record

PAGE = 512


class Streams(ABC):
    @abstractmethod
    def select(
        self, stream: str, after: int, upto: int | None, limit: int, *, last: bool = False
    ) -> Sequence[StoredEvent]:
        """The first rows with versions in (after, upto], or the last ones in reverse."""

    @abstractmethod
    def has(self, stream: str, version: int) -> bool:
        """Whether the stream has come this far."""

    @abstractmethod
    def audit_versions(self, stream: str, types: Sequence[str], after: int = 0) -> list[int]:
        """Where the stream has events of these `audit/` types, in order."""

    def read(self, stream: str, after: int = 0, upto: int | None = None) -> Iterator[Record]:
        """The stream's own events with versions in (after, upto], each checked against the last.

        A missing or altered event is an error, never a shorter history.
        """
        version = after
        # Starting one early brings the hash that the first event must follow.
        for record in chained(self.rows(stream, after - 1, upto), after):
            version = record.version
            yield record
        if upto is not None and version < upto:
            raise missing(version + 1)

    def record(self, stream: str, version: int) -> Record:
        [record] = self.read(stream, version - 1, version)
        return record

    def audits(self, stream: str, *kinds: type[Event], after: int = 0) -> list[Record]:
        versions = self.audit_versions(stream, [kind.type for kind in kinds], after)
        return [self.record(stream, version) for version in versions]

    def first(self, stream: str) -> Record:
        return next(chained(self._ends(stream, 1, last=False), 0))

    def last(self, stream: str) -> Record:
        rows = self._ends(stream, 2, last=True)
        return next(chained(reversed(rows), rows[0].originator_version - 1))

    def holds(self, position: Position) -> bool:
        """Whether this very event is in the log. Derived data is trusted only if it is."""
        rows = self.rows(position.stream, position.version - 1, position.version)
        return any(records.stored_hash(position.version, r.state) == position.hash for r in rows)

    def rows(self, stream: str, after: int = 0, upto: int | None = None) -> Iterator[StoredEvent]:
        """As they are stored, and unchecked."""
        size = PAGE
        while True:
            try:
                page = self.select(stream, after, upto, size)
            except DamageError as error:
                if size == 1:
                    raise DamageError(error.check, error.detail, max(after, 0) + 1) from error
                size = 1  # Go on one at a time, to name the event that cannot be read.
                continue
            yield from page
            if len(page) < size:
                return
            after = page[-1].originator_version

    def _ends(self, stream: str, count: int, *, last: bool) -> Sequence[StoredEvent]:
        if not (rows := self.select(stream, 0, None, count, last=last)):
            raise DamageError("chain", "all of its events are missing")
        return rows


def chained(rows: Iterable[StoredEvent], after: int) -> Iterator[Record]:
    """Unseal consecutive rows of one stream. The row at `after` only lends its hash."""
    previous, version = NO_HASH, None
    for row in rows:
        if version is not None and row.originator_version != version + 1:
            raise missing(version + 1)
        version = row.originator_version
        if version == after:
            previous = records.stored_hash(version, row.state)
            continue
        if previous == NO_HASH and row.topic not in ("session/started", "store/created"):
            raise missing(version - 1)
        record = records.unseal(str(row.originator_id), version, row.topic, row.state, previous)
        previous = record.hash
        yield record


def missing(version: int) -> DamageError:
    return DamageError("chain", "the event is missing", version)

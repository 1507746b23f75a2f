"""The log: every stream of a store, in one order."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from eventsourcing.persistence import ApplicationRecorder, Notification, StoredEvent

from turnlog.errors import DamageError, VersionConflictError
from turnlog.sessions import payloads, records
from turnlog.sessions.commits import CommitQueue
from turnlog.sessions.events import Event, StoreCreated
from turnlog.sessions.recorder import Beginning, Recorder
from turnlog.sessions.records import NO_HASH, Header, Position, Record
from turnlog.sessions.streams import PAGE, Streams

CATALOG = "store"
"""The stream that holds the store's id, the claims on session names, holds and erasures."""

ORIGIN = Position("", 0, NO_HASH)
"""What the first event of all follows, in any stream but a fork's."""


def new_id() -> str:
    return secrets.token_urlsafe(12)


def now() -> int:
    return time.time_ns() // 1000


def seal(
    stream: str,
    head: Position | Record,
    event: Event,
    actor: bytes | None = None,
    more_parts: Sequence[bytes] = (),
) -> Record:
    """Seal an event that the rules of turns do not concern."""
    event, payload = payloads.admit(event)
    forks = head.stream not in (stream, ORIGIN.stream)
    parent = Position(head.stream, head.version, head.hash) if forks else None
    epoch = head.header.epoch if isinstance(head, Record) else 0
    header = Header(now(), event.affects_request, actor=actor, epoch=epoch, parent=parent)
    return records.seal(stream, head, header, event, [payload, *more_parts])


def beginning() -> Beginning:
    [row] = records.rows([seal(CATALOG, ORIGIN, StoreCreated(new_id()))])
    return Beginning(row)


class Log(Streams):
    """Safe to share between threads. Other processes may use the same database."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._commits = CommitQueue(self.append_each)

    def close(self) -> None:
        self.recorder.close()

    def append(self, sealed: list[Record]) -> None:
        """Write all of the records durably. If any version is taken, write none and raise."""
        if not self._commits.submit(sealed):
            raise VersionConflictError(
                f"another writer has changed the session since version {sealed[0].version - 1}, "
                "so nothing was written. Refresh it and try again."
            )

    def append_each(self, batch: list[list[Record]]) -> list[bool]:
        """Several appends in one commit. Says which were written."""
        rows = records.rows([*chain.from_iterable(batch)])
        return self.recorder.insert_batch(rows, [*map(len, batch)])

    def announce(self, decide: Callable[[], Event | None], actor: bytes | None) -> None:
        """Add to the catalog. If the catalog moves on first, `decide` is asked again."""
        while True:
            head = self.last(CATALOG)
            with suppress(VersionConflictError):
                if event := decide():
                    self.append([seal(CATALOG, head, event, actor)])
                return

    def select(
        self, stream: str, after: int, upto: int | None, limit: int, *, last: bool = False
    ) -> Sequence[StoredEvent]:
        return self.recorder.read(
            lambda rows: rows.select_events(stream, gt=after, lte=upto, desc=last, limit=limit)
        )

    def has(self, stream: str, version: int) -> bool:
        return self.recorder.has(stream, version)

    def audit_versions(self, stream: str, types: Sequence[str], after: int = 0) -> list[int]:
        return self.recorder.audit_versions(stream, types, after)

    def size(self) -> int:
        """The last ordinal."""
        return self.recorder.read(lambda rows: rows.max_notification_id()) or 0

    def latest(self) -> tuple[int, Position]:
        """The last event in the whole store, and its ordinal."""
        last = self.size()
        [row] = self.ordered(last - 1, last)
        digest = records.stored_hash(row.originator_version, row.state)
        return row.id, Position(str(row.originator_id), row.originator_version, digest)

    def ordered(self, after: int, upto: int, types: Sequence[str] = ()) -> Iterator[Notification]:
        """Every stream's rows with ordinals in (after, upto], or those of some types, unchecked."""

        def next_page(rows: ApplicationRecorder) -> Sequence[Notification]:
            return rows.select_notifications(after + 1, PAGE, upto, types)

        while True:
            yield from (page := self.recorder.read(next_page))
            if len(page) < PAGE:
                return
            after = page[-1].id

    def notifications(
        self, after: int, upto: int, types: Sequence[str] = ()
    ) -> Iterator[Record | DamageError]:
        """The same, checked."""
        heads: dict[str, tuple[int, bytes]] = {}
        for row in self.ordered(after, upto, types):
            stream, version = str(row.originator_id), row.originator_version
            try:
                if (head := heads.get(stream)) and head[0] == version - 1:
                    record = records.unseal(stream, version, row.topic, row.state, head[1])
                elif row.topic == "session/started":
                    record = records.unseal(stream, version, row.topic, row.state, NO_HASH)
                else:
                    record = self.record(stream, version)
            except DamageError as error:
                yield error
            else:
                heads[stream] = version, record.hash
                yield record

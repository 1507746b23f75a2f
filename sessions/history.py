"""A session's whole history: the prefixes that it inherits by forking, then its own stream.

A fork's versions go on from the point where it was made, so within one history a version alone
names an event. An event whose payload was erased is read as the stand-in that the erasure left, so
every fold runs on as before.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from turnlog.errors import DamageError, SessionNotFoundError
from turnlog.sessions import payloads
from turnlog.sessions.audit_events import Erased, Expired, Loss, PartOf
from turnlog.sessions.events import Event, Opaque, SessionStarted
from turnlog.sessions.records import Position, Record
from turnlog.sessions.streams import Streams

NOTHING = b"{}"
"""The stand-in for an event of which nothing is left."""


class _Losses(Struct):
    named_by: dict[PartOf, int] = {}
    stand_ins: dict[int, bytes | None] = {}


class History:
    def __init__(
        self, log: Streams, name: str, stream: str, known: Mapping[str, "History"] = {}
    ) -> None:
        """`known` are others by stream. An ancestor among them saves looking further back."""
        self.log = log
        self.name = name
        self.stream = stream
        self.forks: list[Position] = []
        """The last event that it inherits from each ancestor, oldest first."""
        self._losses = _Losses()
        with self.naming_damage():
            self.start = start = log.first(stream)
            self.started = (
                start.event if isinstance(start.event, SessionStarted) else SessionStarted(name)
            )
            while (parent := start.header.parent) is not None:
                if parent.version != start.version - 1 or not log.holds(parent):
                    detail = "the event that it was forked from is missing or changed"
                    raise DamageError("chain", detail, start.version)
                self.forks.insert(0, parent)
                if ancestor := known.get(parent.stream):
                    self.forks[:0] = ancestor.forks
                    break
                start = log.first(parent.stream)

    def read(self, after: int = 0, upto: int | None = None) -> Iterator[Record]:
        """The events with versions in (after, upto]."""
        with self.naming_damage():
            for record in self._stored(after, upto):
                if isinstance(record.event, Loss):
                    self._losses = self._losses_since(record)
                yield self._explained(record) if None in record.parts else record

    def record(self, version: int) -> Record:
        [record] = self.read(version - 1, version)
        return record

    def includes(self, position: Position) -> bool:
        """Whether this very event is part of the history."""
        inherited = any(
            fork.stream == position.stream and fork.version >= position.version
            for fork in self.forks
        )
        with self.naming_damage():
            return (inherited or position.stream == self.stream) and self.log.holds(position)

    def losses(self, after: int = 0) -> list[Record]:
        """The events that account for dropped parts, among those with versions above `after`."""
        spans = [(fork.stream, fork.version) for fork in self.forks if fork.version > after]
        return [
            record
            for stream, last in [*spans, (self.stream, None)]
            for record in self.log.audits(stream, Erased, Expired, after=after)
            if last is None or record.version <= last
        ]

    def losses_missed(self, upto: int) -> Iterator[tuple[Loss, list[bytes]]]:
        """What a fork that inherits events 1 to `upto` must log, each with its further parts."""
        for record in self.losses(upto):
            if isinstance(event := record.event, Loss):
                self._refuse_if_whole(event)
                pairs = zip(event.stand_ins, record.parts[1:], strict=False)
                left = {kind: part for kind, part in pairs if part and kind[0] <= upto}
                if parts := tuple(part for part in event.parts if part[0] <= upto):
                    yield replace(event, parts=parts, stand_ins=(*left,)), [*left.values()]

    @contextmanager
    def naming_damage(self) -> Iterator[None]:
        """Put this session's name on any damage that is found."""
        try:
            yield
        except DamageError as error:
            error.session = self.name
            raise

    def _stored(self, after: int, upto: int | None) -> Iterator[Record]:
        for fork in self.forks:
            last = fork.version if upto is None else min(fork.version, upto)
            if after < last:
                yield from self.log.read(fork.stream, after, last)
                after = last
        if self.log.has(self.stream, after + 1) if upto is None else after < upto:
            yield from self.log.read(self.stream, after, upto)

    def _explained(self, record: Record) -> Record:
        """Unless erasures name all that it lacks, it is damaged to whoever needs those parts."""
        dropped = [(record.version, i) for i, part in enumerate(record.parts) if part is None]
        if not all(part in self._losses.named_by for part in dropped):
            self._losses = self._all_losses()
        losses = self._losses
        if not all(part in losses.named_by for part in dropped):
            return record
        erased_by = max(losses.named_by[part] for part in dropped)
        if record.parts[0] is not None:
            return replace(record, erased_by=erased_by)
        if (stand_in := losses.stand_ins.get(record.version)) is None:
            return record
        try:
            event = stand_in_event(record.type, stand_in)
        except (ValueError, RecursionError) as error:
            raise DamageError(
                "payload", f"its stand-in is unreadable: {error}", erased_by
            ) from None
        return replace(record, event=event, erased_by=erased_by, stand_in=stand_in)

    def _losses_since(self, record: Record) -> _Losses:
        """What was known stays good only if it took this event in."""
        assert isinstance(record.event, Loss)
        self._refuse_if_whole(record.event)
        known = all(self._losses.named_by.get(p, 0) >= record.version for p in record.event.parts)
        return self._losses if known else _Losses()

    def _all_losses(self) -> _Losses:
        losses = _Losses()
        for record in self.losses():
            if isinstance(event := record.event, Loss):
                self._refuse_if_whole(event)
                losses.named_by |= dict.fromkeys(event.parts, record.version)
                losses.stand_ins |= zip(event.replaced, record.parts[1:], strict=False)
        return losses

    def _refuse_if_whole(self, event: Loss) -> None:
        if isinstance(event, Erased) and event.whole:
            raise SessionNotFoundError(f"session {self.name!r} was erased")


def stand_in_event(event_type: str, stand_in: bytes) -> Event:
    return Opaque() if stand_in == NOTHING else payloads.load(event_type, stand_in)

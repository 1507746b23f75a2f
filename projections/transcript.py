"""The transcript: everything that happened, for people. Nothing is ever left out of it."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from turnlog.projections.recording.recorded import Said, said_in
from turnlog.sessions.events import Event
from turnlog.sessions.records import Record

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = 2**57  # Past the year 6000. A forged header may say anything.


class Entry(Struct, frozen=True):
    version: int
    time: datetime
    type: str
    request: int | None
    """The number of the attempt that this event is, or answers."""
    event: Event
    """`Opaque` if this release does not know the type."""
    erased: bool = False
    """Some or all of it was erased. `event` is what is left."""
    said: list[Said] = []
    """In another program's request, response or items: the messages that can be made out."""


def transcript(records: Iterable[Record]) -> Iterator[Entry]:
    for record in records:
        if not (erased := bool(record.erased_by)):
            record.part(0)
        request, event = record.header.request, record.event
        said = said_in(record) if event.aside else []
        yield Entry(record.version, time_of(record), record.type, request, event, erased, said)


def time_of(record: Record) -> datetime:
    return _EPOCH + timedelta(microseconds=min(max(record.header.time, 0), _LATEST))

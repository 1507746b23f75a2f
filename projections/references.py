"""Which events refer to which objects, and under which names, across the whole store."""

from collections.abc import Iterator

from msgspec import Struct

from turnlog.attachments.index import Index
from turnlog.projections.following import follow
from turnlog.sessions.audit_events import Loss
from turnlog.sessions.blocks import FileBlock
from turnlog.sessions.events import Event, WithBlocks
from turnlog.sessions.history import NOTHING, stand_in_event
from turnlog.sessions.log import Log
from turnlog.sessions.records import Record

PREFIX = b"reference/"


class Reference(Struct, frozen=True):
    object_id: str
    stream: str
    version: int
    name: str = ""
    """Given where the event shows the object to the model as a file."""

    @classmethod
    def of(cls, key: bytes) -> "Reference":
        _, object_id, stream, version, name = key.decode().split("/")
        return cls(object_id, stream, int(version), name)


def references(log: Log, index: Index, *, skip_damage: bool = False) -> list[Reference]:
    found = follow(log, index, b"references", entries, PREFIX, skip_damage=skip_damage)
    return [*map(Reference.of, sorted(found))]


def objects_of(record: Record) -> list[str]:
    """The objects that must exist for as long as this record is stored as it is."""
    return [s for event in _held(record) for s in event.sources if isinstance(s, str)]


def entries(record: Record) -> dict[bytes, bytes]:
    if not (objects := objects_of(record)):
        return {}
    blocks = [b for event in _held(record) if isinstance(event, WithBlocks) for b in event.blocks]
    named = [(b.attachment_id, b.name) for b in blocks if isinstance(b, FileBlock)]
    bare = set(objects) - dict(named).keys()
    return {
        PREFIX + f"{object_id}/{record.stream}/{record.version}/{name}".encode(): b""
        for object_id, name in [*named, *((object_id, "") for object_id in bare)]
    }


def _held(record: Record) -> Iterator[Event]:
    """Its own event, and the stand-ins that it keeps for others."""
    yield record.event
    if isinstance(record.event, Loss):
        for (_, event_type), part in zip(record.event.stand_ins, record.parts[1:], strict=False):
            yield stand_in_event(event_type, part or NOTHING)

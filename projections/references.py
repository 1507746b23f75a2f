"""Which events refer to which objects, and under which names, across the whole store."""

from msgspec import Struct

from turnlog.attachments.index import Index
from turnlog.projections.following import follow
from turnlog.sessions.blocks import FileBlock
from turnlog.sessions.events import WithBlocks
from turnlog.sessions.log import Log
from turnlog.sessions.records import Record

_PREFIX = b"reference/"


class Reference(Struct, frozen=True):
    object_id: str
    stream: str
    version: int
    name: str = ""
    """Given where the event shows the object to the model as a file."""


def references(log: Log, index: Index) -> list[Reference]:
    entries = follow(log, index, b"references", _entries, _PREFIX)
    fields = [key.decode().split("/")[1:] for key in sorted(entries)]
    return [Reference(id_, stream, int(version), name) for id_, stream, version, name in fields]


def _entries(record: Record) -> dict[bytes, bytes]:
    if not (event := record.event).sources:
        return {}
    blocks = event.blocks if isinstance(event, WithBlocks) else ()
    named = [(b.attachment_id, b.name) for b in blocks if isinstance(b, FileBlock)]
    bare = {source for source in event.sources if isinstance(source, str)} - dict(named).keys()
    return {
        _PREFIX + f"{object_id}/{record.stream}/{record.version}/{name}".encode(): b""
        for object_id, name in [*named, *((object_id, "") for object_id in bare)]
    }

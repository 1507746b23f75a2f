"""Which events refer to which objects, and under which names, across the whole store."""

import msgspec
from msgspec import Struct

from turnlog.attachments.index import Index
from turnlog.projections.catalog import checked_place
from turnlog.sessions.blocks import FileBlock
from turnlog.sessions.events import Message
from turnlog.sessions.log import Log
from turnlog.sessions.records import Record

_PREFIX = b"reference/"
_PLACE, _ORDINAL = _PREFIX + b"place", _PREFIX + b"ordinal"


class Reference(Struct, frozen=True):
    object_id: str
    stream: str
    version: int
    name: str = ""
    """Given where the event shows the object to the model as a file."""


def references(log: Log, index: Index) -> list[Reference]:
    """Every reference, after indexing the events that are new since the last call."""
    entries = index.scan(_PREFIX)
    saved, ordinal = entries.pop(_PLACE, None), entries.pop(_ORDINAL, b"0")
    if checked_place(log, index, saved) is None:
        entries, saved, ordinal = {}, None, b"0"
    new: dict[bytes, bytes] = {}
    last = None
    for last in log.notifications(int(ordinal)):
        if last[1].event.sources:
            new |= dict.fromkeys(_keys(last[1]), b"")
    if last is not None:
        place = {_ORDINAL: b"%d" % last[0], _PLACE: msgspec.msgpack.encode(last[1].position)}
        index.put(new | place, given=(_PLACE, saved))
    fields = [key.decode().split("/")[1:] for key in sorted(entries | new)]
    return [Reference(id_, stream, int(version), name) for id_, stream, version, name in fields]


def _keys(record: Record) -> list[bytes]:
    event = record.event
    blocks = event.blocks if isinstance(event, Message) else ()
    named = [(b.attachment_id, b.name) for b in blocks if isinstance(b, FileBlock)]
    bare = {source for source in event.sources if isinstance(source, str)} - dict(named).keys()
    return [
        _PREFIX + f"{object_id}/{record.stream}/{record.version}/{name}".encode()
        for object_id, name in [*named, *((object_id, "") for object_id in bare)]
    ]

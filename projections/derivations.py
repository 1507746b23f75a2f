"""The derivation cache: what any session has logged of a file's text."""

from collections.abc import Iterable
from functools import cache

from turnlog.attachments.index import Index
from turnlog.projections import custody
from turnlog.projections.following import follow
from turnlog.sessions import payloads
from turnlog.sessions.events import FileDerived
from turnlog.sessions.log import Log
from turnlog.sessions.records import Record

PLACE = b"place/derived"


def cached(log: Log, index: Index, attachment_id: str) -> list[FileDerived]:
    wanted = f"derived/{attachment_id}/".encode()
    imported = cache(lambda: custody.imported_upto(log))  # After `follow` has found the end.

    def entries(record: Record) -> dict[bytes, bytes]:
        """What another store says of a file's text is no ground for our own sessions."""
        return {} if record.version <= imported().get(record.stream, 0) else _entries(record)

    found = follow(log, index, b"derived", entries, wanted, [FileDerived.type], skip_damage=True)
    events = [payloads.decode(FileDerived.type, payload) for payload in found.values()]
    return [event for event in events if isinstance(event, FileDerived)]


def best(known: Iterable[FileDerived], extractor: str, limit: int | None) -> FileDerived | None:
    """A derivation that has the text up to `limit`, or failing that a failure."""
    usable = [d for d in known if d.extractor == extractor and d.answers(limit)]
    return min(usable, key=lambda d: (bool(d.failure), not d.complete), default=None)


def _entries(record: Record) -> dict[bytes, bytes]:
    if not isinstance(event := record.event, FileDerived):
        return {}
    key = f"derived/{event.attachment_id}/{event.extractor}/{event.failure or event.bytes}"
    return {key.encode(): record.part(0)}

"""What a store takes for granted in its own events, and so must check in a bundle's.

A signature says only who made a bundle. These events will share a log and an index with others.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from turnlog.errors import DamageError
from turnlog.projections import references
from turnlog.replay.bundles.bundle import Bundle
from turnlog.replay.bundles.manifest import Span, StreamId
from turnlog.replay.checks.untrusted import readable
from turnlog.sessions import records
from turnlog.sessions.audit_events import Erased, Expired
from turnlog.sessions.events import SessionClaimed, SessionStarted
from turnlog.sessions.records import Header

_TIMES = range(2**57)  # From 1970 to beyond the year 6000.
_EPOCHS = range(2**62)


def stated_hashes(bundle: Bundle) -> list[bytes]:
    """Of every event in order, once its header is known to suit its place."""
    hashes = []
    for span in bundle.manifest.spans:
        keys: set[bytes] = set()
        for row in bundle.rows(span.stream):
            header = records.stored_header(version := row.originator_version, row.state)
            if fault := _fault(row.topic, header, version == span.first, keys):
                raise DamageError("bundle", fault, version, bundle.name_of(span))
            hashes.append(records.stored_hash(version, row.state))
    return hashes


def check_links(bundle: Bundle) -> None:
    """To other streams, and from stand-ins to objects. The sessions must have passed."""
    earlier, objects = set[str](), bundle.objects
    for span in bundle.manifest.spans:
        with _at(bundle, span, span.first):
            start = bundle.first(span.stream)
            if (parent := start.header.parent) and parent.stream not in earlier:
                raise DamageError("bundle", "it comes before the one that it was forked from")
            if not parent and span.first != 1:
                raise DamageError("bundle", "it is the first event, but not event 1")
            if isinstance(start.event, SessionStarted) and start.event.child_of:
                with readable("its parent's stream"):
                    msgspec.convert(start.event.child_of, StreamId)
        earlier.add(span.stream)
        for record in bundle.audits(span.stream, Erased, Expired):
            with _at(bundle, span, record.version), readable("a stand-in"):
                for use in map(references.Reference.of, references.entries(record)):
                    if use.object_id not in objects:
                        raise DamageError("object", f"{use.object_id} is missing")


def _fault(event_type: str, header: Header, first: bool, keys: set[bytes]) -> str | None:
    if header.time not in _TIMES or header.epoch not in _EPOCHS:
        return "its time or its epoch is out of range"
    if event_type == SessionClaimed.type:
        return "a claim belongs in the store's own stream"
    if first != (event_type == SessionStarted.type) or (header.parent and not first):
        return "a stream starts at its first event, and at no other"
    if header.key is not None:
        if header.key in keys:
            return "it has the idempotency key of an earlier event"
        keys.add(header.key)
    return None


@contextmanager
def _at(bundle: Bundle, span: Span, version: int) -> Iterator[None]:
    try:
        yield
    except DamageError as error:
        error.session, error.version = bundle.name_of(span), version
        raise

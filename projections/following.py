"""Keep part of the index in step with the whole store's events."""

from collections.abc import Callable, Sequence

import msgspec

from turnlog.attachments.index import Index
from turnlog.errors import DamageError
from turnlog.sessions.log import Log
from turnlog.sessions.records import Position, Record


def follow(
    log: Log,
    index: Index,
    name: bytes,
    entries_of: Callable[[Record], dict[bytes, bytes]],
    wanted: bytes,
    types: Sequence[str] = (),
    *,
    skip_damage: bool = False,
) -> dict[bytes, bytes]:
    """Index the events that are new since the last call, and return the entries under `wanted`.

    The answer is right even if the index cannot be written. It is not written if damage was
    skipped, so that no later caller takes it for whole.
    """
    place_key, ordinal_key = b"place/" + name, b"place/" + name + b"/ordinal"
    generation, entries = index.generation(), index.scan(place_key, wanted)
    saved, ordinal = entries.pop(place_key, None), entries.pop(ordinal_key, b"0")
    if checked_place(log, index, saved) is None:
        entries, saved, ordinal = {}, None, b"0"
        generation = index.generation()
    new: dict[bytes, bytes] = {}
    # Taken first, so that the place moves on even when no event is of the wanted types.
    last_ordinal, last = log.latest()
    for record in log.notifications(int(ordinal), last_ordinal, types):
        if not isinstance(record, DamageError):
            new |= entries_of(record)
        elif skip_damage:
            generation = 0
        else:
            raise record
    if new or last_ordinal - int(ordinal) > 1000:
        place = {ordinal_key: b"%d" % last_ordinal, place_key: msgspec.msgpack.encode(last)}
        index.put(new | place, generation, given=(place_key, saved))
    return entries | {key: value for key, value in new.items() if key.startswith(wanted)}


def checked_place(log: Log, index: Index, saved: bytes | None) -> Position | None:
    """How far the index got. If the log has no such event, all of the index is thrown away."""
    if saved is None:
        return None
    try:
        place = msgspec.msgpack.decode(saved, type=Position)
    except ValueError:
        place = None
    if place is None or not log.holds(place):
        index.clear()
        return None
    return place

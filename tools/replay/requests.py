"""Rebuild past requests, byte for byte."""

from hashlib import sha256

from msgspec import Struct

from turnlog.attachments.objects import Contents
from turnlog.errors import DamageError, ErasedError, NewerFormatError, RequestNotFoundError
from turnlog.projections.recipes import DIGEST_PART, Request
from turnlog.replay.pieces import MAX_BODY_BYTES, Pieces, is_request
from turnlog.sessions.events import RequestSent
from turnlog.sessions.history import History
from turnlog.sessions.records import Record


class Rebuilt(Struct, frozen=True):
    request: Request
    event: RequestSent
    version: int


def rebuild(history: History, objects: Contents, *numbers: int) -> tuple[list[Rebuilt], Pieces]:
    """The attempts with these numbers, each checked against the digest logged with it."""
    pieces = Pieces(history, objects)
    found: dict[int, Rebuilt] = {}
    count = 0
    with history.naming_damage():
        for record in history.read():
            pieces.add(record)
            if not is_request(record):
                continue
            count += 1
            if count in numbers:
                found[count] = _rebuilt(count, record, pieces)
                if found.keys() == set(numbers):
                    return [found[number] for number in numbers], pieces
    missing = next(number for number in numbers if number not in found)
    have = f"requests 1 to {count}" if count > 1 else "one request" if count else "no requests"
    raise RequestNotFoundError(
        f"there is no request {missing}: session {history.name!r} has {have}"
    )


def check_length(event: RequestSent) -> None:
    if event.length > MAX_BODY_BYTES:
        raise DamageError("recipe", f"it states a length of over {MAX_BODY_BYTES >> 30} GiB")


def check_body(record: Record, event: RequestSent, length: int, digest: bytes) -> None:
    if (length, digest) != (event.length, record.part(DIGEST_PART)):
        detail = f"request {record.header.request} does not rebuild to the body that was sent"
        raise DamageError("recipe", detail, record.version)


def _rebuilt(number: int, record: Record, pieces: Pieces) -> Rebuilt:
    if record.erased_by and record.parts[DIGEST_PART] is None:
        raise ErasedError(
            f"request {number} was erased, as it carried what event {record.erased_by} erased"
        )
    if not isinstance(event := record.event, RequestSent):
        record.part(0)
        raise NewerFormatError(f"request {number} is from a later release. Upgrade turnlog.")
    check_length(event)
    parts, room = list[bytes](), event.length
    for run in event.recipe:
        parts += (more := list(pieces.expand(run, room)))
        room -= sum(map(len, more))
    body = b"".join(parts)
    check_body(record, event, len(body), sha256(body).digest())
    return Rebuilt(Request.of(number, event, body), event, record.version)

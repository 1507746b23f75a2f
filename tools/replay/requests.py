"""Rebuild past requests, byte for byte."""

import hashlib
from collections.abc import Sequence
from hashlib import sha256

from msgspec import Struct

from turnlog.attachments.objects import Contents
from turnlog.errors import DamageError, ErasedError, NewerFormatError, RequestNotFoundError
from turnlog.projections.recipes import DIGEST_PART, Request
from turnlog.replay.pieces import MAX_BODY_BYTES, Pieces, Room, is_request
from turnlog.sessions.events import RequestSent, Run
from turnlog.sessions.history import History
from turnlog.sessions.records import Record

_Mark = tuple[Run, int, "hashlib._Hash"]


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


def _check_length(event: RequestSent) -> None:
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
    _check_length(event)
    room = Room(event.length)
    body = b"".join(data for run in event.recipe for data in pieces.expand(run, room))
    check_body(record, event, len(body), sha256(body).digest())
    return Rebuilt(Request.of(number, event, body), event, record.version)


class RecipeHasher:
    """Hashes each body from where it leaves the last, by keeping the state after each run."""

    def __init__(self, pieces: Pieces, marks: Sequence[_Mark] = ()) -> None:
        self._pieces = pieces
        self.marks = list(marks)

    def measure(self, sent: RequestSent) -> tuple[int, bytes]:
        """The length and the SHA-256 of the body."""
        _check_length(sent)
        old, self.marks = self.marks, []
        length, state, room = 0, sha256(), Room()
        for index, run in enumerate(sent.recipe):
            done = 0
            if index < len(old) and old[index][0][0] == run[0] and old[index][0][1] <= run[1]:
                (_, done), length, state = old[index]
            if done < run[1]:
                old, state, room.bytes = [], state.copy(), sent.length - length
                for data in self._pieces.expand((run[0] + done, run[1] - done), room):
                    state.update(data)
                length = sent.length - room.bytes
            self.marks.append((run, length, state))
        return length, state.digest()

"""An event as it is stored: a header, salted parts, and a hash that chains it to the last.

The hash covers a commitment to each part rather than the part itself. A part can therefore be
dropped, with its salt, and leave a chain that still verifies and nothing to guess it from.
docs/format.md gives the bytes.
"""

import os
import threading
from hashlib import sha256
from typing import Annotated

import msgspec
import zstandard
from msgspec import Meta, Struct

from turnlog.errors import DamageError
from turnlog.sessions import payloads
from turnlog.sessions.events import Event, Opaque

NO_HASH = bytes(32)
SALT_BYTES = 16

_DROPPED, _PLAIN, _ZSTD = b"\0", b"\1", b"\2"
_SMALLEST_COMPRESSED = 200


class Position(Struct, frozen=True, array_like=True):
    """One event, pinned by its hash, and so everything before it too."""

    stream: str
    version: int
    hash: bytes


class Header(Struct, frozen=True, array_like=True):
    """What outlives erasure, beside the stream, version and type. It holds no one's text."""

    time: int
    """Microseconds since 1970. For people only: order comes from versions."""
    affects_request: bool
    request: int | None = None
    """The number of the attempt that this event is, or answers."""
    call: tuple[int, int] | None = None
    """The version of the message that made this call, and the call's place among its calls."""
    key: bytes | None = None
    """A keyed hash of the idempotency key, on the last event of its append."""
    actor: bytes | None = None
    epoch: int = 0
    parent: Position | None = None


class Draft(Struct, frozen=True):
    """An event that is ready to be sealed. Its first part is its payload."""

    header: Header
    event: Event
    parts: tuple[bytes, ...]


class Record(Struct, frozen=True):
    """An event in the log. A part that was dropped is None; `salt` is that of the payload."""

    stream: str
    version: int
    type: str
    hash: bytes
    header: Header
    event: Event
    parts: tuple[bytes | None, ...]
    salt: bytes

    @property
    def position(self) -> Position:
        return Position(self.stream, self.version, self.hash)

    def part(self, index: int) -> bytes:
        if index >= len(self.parts) or (part := self.parts[index]) is None:
            what = f"part {index}" if index else "the payload"
            raise DamageError("payload", f"{what} is gone, and no erasure names it", self.version)
        return part


class Row(Struct, frozen=True):
    """A sealed event, as the recorder takes it."""

    stream: str
    version: int
    type: str
    state: bytes
    key: bytes | None


class _State(Struct, array_like=True, forbid_unknown_fields=True):
    hash: bytes
    header: bytes
    parts: Annotated[list[bytes], Meta(min_length=1)]


class _Zstd(threading.local):
    """Contexts are costly to make and not thread-safe."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()
_pack = msgspec.msgpack.Encoder().encode
_unpack_state = msgspec.msgpack.Decoder(_State).decode
_unpack_header = msgspec.msgpack.Decoder(Header).decode
_UNREADABLE = (ValueError, TypeError, zstandard.ZstdError)


def seal(draft: Draft, stream: str, version: int, previous: bytes) -> tuple[Record, Row]:
    event_type, header = draft.event.type, _pack(draft.header)
    stored, commitments = [], []
    for part in draft.parts:
        salt = os.urandom(SALT_BYTES)
        commitments.append(_commitment(salt, part))
        if len(part) < _SMALLEST_COMPRESSED:
            stored.append(_PLAIN + salt + part)
        else:
            stored.append(_ZSTD + salt + _zstd.compress(part))
    digest = _hash(previous, stream, version, event_type, header, commitments)
    salt = stored[0][1 : 1 + SALT_BYTES]
    return (
        Record(stream, version, event_type, digest, draft.header, draft.event, draft.parts, salt),
        Row(stream, version, event_type, _pack((digest, header, stored)), draft.header.key),
    )


def unseal(stream: str, version: int, event_type: str, state: bytes, previous: bytes) -> Record:
    """Read a stored event, and check that it is the one that was sealed after `previous`."""
    try:
        stored = _unpack_state(state)
        header = _unpack_header(stored.header)
        parts, commitments = zip(*map(_open_part, stored.parts), strict=True)
    except _UNREADABLE as error:
        raise _unreadable(version, error) from error
    if header.parent is not None and previous == NO_HASH:
        previous = header.parent.hash
    if stored.hash != _hash(previous, stream, version, event_type, stored.header, commitments):
        raise DamageError("chain", "the event does not match its hash", version)
    try:
        event = Opaque() if parts[0] is None else payloads.decode(event_type, parts[0])
    except ValueError as error:
        raise DamageError("payload", f"it is not a valid {event_type}: {error}", version) from error
    salt = stored.parts[0][1 : 1 + SALT_BYTES]
    return Record(stream, version, event_type, stored.hash, header, event, parts, salt)


def stored_hash(version: int, state: bytes) -> bytes:
    """The hash that a stored event claims, unchecked."""
    try:
        return _unpack_state(state).hash
    except _UNREADABLE as error:
        raise _unreadable(version, error) from error


def without_part(state: bytes, index: int) -> bytes:
    """The same stored event, with one part and its salt replaced by their commitment."""
    stored = _unpack_state(state)
    stored.parts[index] = _DROPPED + _open_part(stored.parts[index])[1]
    return _pack(stored)


def _open_part(stored: bytes) -> tuple[bytes | None, bytes]:
    form, salt, part = stored[:1], stored[1 : 1 + SALT_BYTES], stored[1 + SALT_BYTES :]
    if form == _ZSTD:
        if zstandard.frame_content_size(part) > payloads.MAX_PAYLOAD_BYTES:
            raise ValueError("a part is larger than any that we write")
        part = _zstd.decompress(part, allow_extra_data=False)
    elif form == _DROPPED and len(stored) == 33:
        return None, stored[1:]
    elif form != _PLAIN:
        raise ValueError("a part has an unknown form")
    return part, _commitment(salt, part)


def _commitment(salt: bytes, part: bytes) -> bytes:
    return sha256(salt + part).digest()


def _hash(
    previous: bytes,
    stream: str,
    version: int,
    event_type: str,
    header: bytes,
    commitments: list[bytes] | tuple[bytes, ...],
) -> bytes:
    line = f"{stream} {version} {event_type} {len(header)}\n".encode()
    return sha256(b"".join([previous, line, header, *commitments])).digest()


def _unreadable(version: int, error: Exception) -> DamageError:
    return DamageError("chain", f"the stored event is unreadable ({error})", version)

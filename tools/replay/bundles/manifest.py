"""What a bundle is made of. docs/format.md gives the bytes.

It is a plain tar file, with each header in one exact form, so that no byte of it goes unchecked.
"""

import tarfile
from base64 import b64encode
from hashlib import sha256
from typing import Annotated

from msgspec import Meta, Struct

from turnlog.sessions.blocks import Count, NonEmpty
from turnlog.sessions.readings import Positive

FORMAT = 1
BLOCK = tarfile.BLOCKSIZE
END = bytes(2 * BLOCK)
MANIFEST, SIGNATURE, CHECKPOINT, PROOF, EVENTS = (
    "manifest.json",
    "signature",
    "checkpoint",
    "proof",
    "events",
)
LENGTH_BYTES = 4
"""Before each event."""

StreamId = Annotated[str, Meta(pattern=r"\A(?!store\Z)[A-Za-z0-9_-]{1,64}\Z")]


class Edition(Struct, frozen=True):
    """The fields that every release's manifest has."""

    format: Positive
    release: str


class Span(Struct, frozen=True):
    """A stream's events, from its first. One with no name is an ancestor."""

    stream: StreamId
    first: Positive
    last: Positive
    name: NonEmpty | None = None


class Member(Struct, frozen=True):
    path: str
    bytes: Count
    sha256: str


class Manifest(Edition, frozen=True):
    session: NonEmpty
    spans: list[Span]
    """Each comes after the one that it was forked from."""
    expanded: Count
    """The size of all the events' parts, uncompressed."""
    members: list[Member]
    """All that follow the signature, in order."""


class Row(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    stream: str
    version: int
    type: Annotated[str, Meta(pattern=r"\A[!-~]{1,128}\Z")]
    state: bytes


def header(path: str, size: int) -> bytes:
    member = tarfile.TarInfo(path)
    member.size, member.mode = size, 0o600
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8")


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


def object_path(object_id: str) -> str:
    return f"objects/{object_id.removeprefix('sha256:')}"


def statement(origin: str, manifest: bytes) -> str:
    """What the signature signs. Its second line is no number, so it can pass for no checkpoint."""
    return f"{origin}\nbundle {b64encode(sha256(manifest).digest()).decode()}\n"

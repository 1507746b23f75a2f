"""Bring a path, bytes or a stream into the object store, in bounded memory."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec import Struct

from turnlog.attachments.names import safe_name
from turnlog.attachments.objects import CHUNK_BYTES, Objects, file_chunks
from turnlog.errors import AttachmentError

if TYPE_CHECKING:
    from turnlog.attachments.images import Picture


class Handover(Struct, frozen=True):
    """A file on the store's disk, never to change, to be linked rather than copied."""

    path: Path


_Bytes = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Iterable[bytes]
Source = _Bytes | Handover
"""A path, the bytes themselves, a binary file, or chunks of bytes."""


class Ingested(Struct, frozen=True):
    """`id` and `size` are of what a model gets: for an image, its normalised form."""

    name: str
    id: str
    size: int
    original_id: str
    picture: "Picture | None" = None


def ingest(
    objects: Objects, source: Source, name: str | None, media_type: str | None, *, as_file: bool
) -> Ingested:
    """Store `source` durably. If that fails, nothing is left behind."""
    if name is None:
        own = source if isinstance(source, str | os.PathLike) else getattr(source, "name", "")
        name = os.fspath(own) if isinstance(own, str | os.PathLike) else ""
    name = safe_name(name)
    staging = (
        objects.adopt(source.path)
        if isinstance(source, Handover)
        else objects.stage(_chunks(source, name))
    )
    with staging as original:
        picture = None
        if not as_file:
            from turnlog.attachments.images import normalise

            picture = normalise(original.path, name, media_type)
        objects.publish(original, None if picture else name)
    if picture is not None and picture.data is not None:
        return Ingested(name, objects.put(picture.data), len(picture.data), original.id, picture)
    return Ingested(name, original.id, original.size, original.id, picture)


def _chunks(source: _Bytes, name: str) -> Iterator[bytes]:
    label = os.fspath(source) if isinstance(source, str | os.PathLike) else name
    try:
        if isinstance(source, str | os.PathLike):
            yield from file_chunks(Path(source))
        elif isinstance(source, bytes | bytearray | memoryview):
            yield bytes(source)
        else:
            read = getattr(source, "read", None)
            for chunk in iter(partial(read, CHUNK_BYTES), b"") if read else source:
                if not isinstance(chunk, bytes | bytearray | memoryview):
                    raise ValueError("it does not give bytes. Open it in binary mode.")
                yield bytes(chunk)  # A copy if need be: it is hashed while the next is read.
    except IsADirectoryError as error:
        raise AttachmentError(
            f"cannot attach {label}: it is a folder. Attach its files, or an archive of it."
        ) from error
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise AttachmentError(f"cannot attach {label}: {cause}") from error

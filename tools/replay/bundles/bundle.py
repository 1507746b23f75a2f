"""Read a bundle where it lies. Nothing is unpacked, so it needs no home and writes no file."""

import os
import re
import stat
import tarfile
from array import array
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from hashlib import sha256
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Self

import msgspec
from eventsourcing.persistence import StoredEvent

from turnlog.attachments.objects import CHUNK_BYTES, checked
from turnlog.errors import DamageError, InvalidArgumentError, NewerFormatError
from turnlog.release import __version__
from turnlog.replay.bundles import manifest as layout
from turnlog.replay.bundles.manifest import BLOCK, Edition, Manifest, Row, Span
from turnlog.sessions import records
from turnlog.sessions.history import History
from turnlog.sessions.streams import Streams

MAX_LISTING_BYTES = 256 * 2**20
"""Of the manifest, and of each other file that is read whole."""
MAX_EVENT_BYTES = 2**30
"""Of one event's parts, uncompressed, since they are all in memory at once."""

_PATH = re.compile(r"manifest\.json|signature|checkpoint|proof|events|objects/[0-9a-f]{64}")
_unpack_row = msgspec.msgpack.Decoder(Row).decode


class Bundle(Streams):
    """Opening it checks its form and its sizes. `verify_bundle` checks what it holds."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        with ExitStack() as stack:
            try:
                self._file = stack.enter_context(open(path, "rb"))
            except OSError as error:
                raise InvalidArgumentError(f"cannot read {path}: {error.strerror}") from error
            if not stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
                raise InvalidArgumentError(f"{path} is not a plain file. Save the bundle as one.")
            self.members: dict[str, tuple[int, int]] = {}
            """Each path's offset and size."""
            listing = self._list()
            next(listing)
            self.manifest = self._manifest()
            for _ in listing:
                pass
            self.spans = {span.stream: span for span in self.manifest.spans}
            self._offsets: dict[str, array[int]] = {}
            self._audits: dict[str, list[tuple[int, str]]] = {}
            self._index_events()
            stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def objects(self) -> set[str]:
        return {path.replace("objects/", "sha256:") for path in self.members if "/" in path}

    def history(self, name: str | None = None) -> History:
        """By default, of the session that was exported."""
        name = name or self.manifest.session
        if not (streams := [span.stream for span in self.manifest.spans if span.name == name]):
            raise _bad(f"it has no session {name!r}")
        return History(self, name, streams[0])

    def member(self, path: str) -> bytes:
        if self._place(path)[1] > MAX_LISTING_BYTES:
            raise _bad(f"its {path} is over {MAX_LISTING_BYTES >> 20} MiB")
        return b"".join(self.member_chunks(path))

    def member_chunks(self, path: str) -> Iterator[bytes]:
        start, size = self._place(path)
        for at in range(0, size, CHUNK_BYTES):
            yield self._read(start + at, min(CHUNK_BYTES, size - at))

    def check_digests(self) -> None:
        """Of all but the objects, which are hashed whenever they are read."""
        for member in self.manifest.members:
            if member.path != layout.object_path(member.sha256):
                digest = sha256()
                for chunk in self.member_chunks(member.path):
                    digest.update(chunk)
                if digest.hexdigest() != member.sha256:
                    raise _bad(f"{member.path} does not match its digest")

    def chunks(self, object_id: str) -> Iterator[bytes]:
        if (path := layout.object_path(object_id)) not in self.members:
            raise DamageError("object", f"{object_id} is missing")
        return checked(object_id, self.member_chunks(path))

    def select(
        self, stream: str, after: int, upto: int | None, limit: int, *, last: bool = False
    ) -> Sequence[StoredEvent]:
        if (span := self.spans.get(stream)) is None:
            return []
        versions = range(max(after + 1, span.first), min(upto or span.last, span.last) + 1)
        if not (versions := versions[-limit:] if last else versions[:limit]) or upto == 0:
            return []
        offsets = self._offsets[stream][versions[0] - span.first : versions[-1] - span.first + 2]
        data, skip = memoryview(self._read(offsets[0], offsets[-1] - offsets[0])), offsets[0]
        found = [
            _row(data[start - skip + layout.LENGTH_BYTES : end - skip])
            for start, end in pairwise(offsets)
        ]
        rows = [StoredEvent(row.stream, row.version, row.type, row.state) for row in found]
        return rows[::-1] if last else rows

    def has(self, stream: str, version: int) -> bool:
        return stream in self.spans and version <= self.spans[stream].last

    def audit_versions(self, stream: str, types: Sequence[str], after: int = 0) -> list[int]:
        return [v for v, kind in self._audits.get(stream, ()) if v > after and kind in types]

    def _list(self) -> Iterator[None]:
        at = 0
        while any(block := self._read(at, BLOCK)) or not at:
            try:
                found = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
            except tarfile.HeaderError:
                detail = f"the header at byte {at} is damaged" if at else "it is not a bundle"
                raise _bad(detail) from None
            path, size = found.name, found.size
            if path.startswith("/") or ".." in PurePosixPath(path.replace("\\", "/")).parts:
                raise _bad(f"the path {path!r} leaves the bundle's folder")
            if not at and path != layout.MANIFEST:
                raise _bad("it is not a bundle, as it does not begin with a manifest")
            if not found.isreg() or size < 0:
                raise _bad(f"{path!r} is not a plain file, and could lead out of its folder")
            if path in self.members or not _PATH.fullmatch(path):
                raise _bad(f"{path!r} is repeated, or is no part of a bundle")
            self.members[path] = at + BLOCK, size
            yield  # A later release's manifest is heard before anything else is judged.
            filler = layout.padding(size)
            if block != layout.header(path, size):
                raise _bad(f"the header of {path} was altered, or the bundle was packed again")
            if self._read(at := at + BLOCK + size, len(filler)) != filler:
                raise _bad(f"there are stray bytes after {path}")
            at += len(filler)
        end = at + len(layout.END)
        if any(self._read(at, len(layout.END))) or os.fstat(self._file.fileno()).st_size > end:
            raise _bad("there are stray bytes after its end")

    def _manifest(self) -> Manifest:
        data = self.member(layout.MANIFEST)
        try:
            edition = msgspec.json.decode(data, type=Edition)
            if edition.format > layout.FORMAT:
                raise NewerFormatError(
                    f"the bundle has format {edition.format}, written by turnlog "
                    f"{edition.release}. This is turnlog {__version__}, which reads format "
                    f"{layout.FORMAT}. Upgrade turnlog."
                )
            return msgspec.json.decode(data, type=Manifest)
        except (ValueError, RecursionError) as error:
            raise _bad(f"its manifest is unreadable: {error}") from error

    def _index_events(self) -> None:
        at, size = self._place(layout.EVENTS)
        end, room = at + size, self.manifest.expanded
        self._file.seek(at)
        if len(self.spans) < len(self.manifest.spans):
            raise _bad("its manifest lists a stream twice")
        for span in self.manifest.spans:
            offsets = self._offsets[span.stream] = array("Q", [at])
            for version in range(span.first, span.last + 1):
                length = int.from_bytes(self._file.read(layout.LENGTH_BYTES))
                try:
                    if (at := at + layout.LENGTH_BYTES + length) > end:
                        raise _bad("the event is missing or cut short")
                    row = _row(self._file.read(length))
                    if (row.stream, row.version) != (span.stream, version):
                        raise _bad(f"event {row.version} of stream {row.stream} is in its place")
                    if (room := room - (grown := records.expanded_size(version, row.state))) < 0:
                        stated = self.manifest.expanded
                        raise _bad(f"it expands past the bundle's stated size of {stated:,} bytes")
                    if grown > MAX_EVENT_BYTES:
                        raise _bad(f"it expands to {grown:,} bytes, more than any event may")
                except DamageError as error:
                    error.version, error.session = version, self.name_of(span)
                    raise
                offsets.append(at)
                if row.type.startswith("audit/"):
                    self._audits.setdefault(span.stream, []).append((version, row.type))
        if at != end:
            last = self.manifest.spans[-1] if self.spans else Span("none", 0, 0)
            detail = "an event has been added after the last that the manifest lists"
            raise DamageError("bundle", detail, last.last + 1, self.name_of(last))

    def name_of(self, span: Span) -> str:
        """An ancestor's events are those of the session that inherits them."""
        return span.name or self.manifest.session

    def _place(self, path: str) -> tuple[int, int]:
        if path not in self.members:
            raise _bad(f"its {path} is missing")
        return self.members[path]

    def _read(self, at: int, size: int) -> bytes:
        end = os.fstat(self._file.fileno()).st_size
        if size and (
            at + size > end or len(data := os.pread(self._file.fileno(), size, at)) < size
        ):
            raise _bad(f"it is truncated: it ends at byte {end:,}" if at else "it is not a bundle")
        return data if size else b""


def _row(packed: bytes | memoryview) -> Row:
    try:
        return _unpack_row(packed)
    except ValueError as error:
        raise _bad(f"the event is unreadable: {error}") from error


def _bad(detail: str) -> DamageError:
    return DamageError("bundle", detail)

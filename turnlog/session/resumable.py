"""Uploads that are under way. They outlast the host, and with a bucket any host can go on."""

import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnlog import disk
from turnlog.attachments.bucket import Blob
from turnlog.attachments.bucket_objects import BucketObjects
from turnlog.attachments.ingest import Source
from turnlog.attachments.objects import Objects
from turnlog.errors import BodyTooLargeError, ImageError, NotFoundError, UploadConflictError
from turnlog.session.handle import Session
from turnlog.session.spools import FOLDER, BucketSpool, FolderSpool, Spool
from turnlog.sessions.blocks import Attachment, Reader

LIFETIME_SECONDS = 24 * 3600
"""From the last byte received."""

_ID = re.compile("[0-9a-f]{32}")


class Uploaded(Struct, frozen=True):
    receipt: str
    attachment_id: str
    name: str
    bytes: int
    block: Attachment


def stage(
    session: Session, source: Source, name: str, reader: Reader | None = None, as_file: bool = False
) -> Uploaded:
    block = session.attach(source, name, as_file=as_file, reader=reader)
    return Uploaded(session.stage(block).id, block.attachment_id, block.name, block.bytes, block)


class Resumable(Struct, frozen=True):
    id: str
    session: str
    name: str
    length: int
    metadata: str
    done: Uploaded | None = None


class Resumables:
    def __init__(self, home: Path, objects: Objects | None = None) -> None:
        self._home = home
        self._spool: Spool = (
            BucketSpool(objects) if isinstance(objects, BucketObjects) else FolderSpool(home)
        )

    def create(self, session: str, name: str, length: int, metadata: str) -> Resumable:
        disk.check_room(self._home, length)
        upload = Resumable(secrets.token_hex(16), session, name, length, metadata)
        self.save(upload)
        return upload

    def find(self, session: str, upload_id: str) -> Resumable:
        upload = self._read(upload_id) if _ID.fullmatch(upload_id) else None
        if upload and upload.session == session and self.expires(upload) > time.time():
            return upload
        raise NotFoundError("there is no such upload in this session, or it has expired")

    def offset(self, upload: Resumable) -> int:
        if upload.done:
            return upload.length
        size = self._spool.size(upload.id)
        latest = self._read(upload.id)  # If it has ended since, its bytes may have been going.
        return upload.length if latest and latest.done else size

    def expires(self, upload: Resumable) -> float:
        return _expiry(self._spool.listed(upload.id))

    @contextmanager
    def held(self, upload: Resumable) -> Iterator[None]:
        """Wrap `append`, `whole` and `finish` in this."""
        with self._spool.held(upload.id):
            try:
                yield
            finally:
                # If it was finished, given up or erased meanwhile, what we added would be left.
                if (latest := self._read(upload.id)) is None or latest.done:
                    self._remove_bytes(upload.id)

    def append(self, upload: Resumable, offset: int, chunks: Iterable[bytes]) -> None:
        """Whatever arrives is kept, even if the connection then breaks."""

        def bounded() -> Iterator[bytes]:
            end = offset
            for chunk in filter(None, chunks):
                if (end := end + len(chunk)) > upload.length:
                    raise BodyTooLargeError("there are more bytes than Upload-Length said")
                yield chunk

        if offset != (actual := self.offset(upload)):
            raise UploadConflictError(f"the upload is at byte {actual}, not {offset}")
        self._spool.append(upload.id, offset, bounded())

    def whole(self, upload: Resumable) -> Source:
        return self._spool.whole(upload.id, upload.length)

    def finish(self, upload: Resumable, session: Session) -> Resumable:
        """Stage it. Another host may be finishing it too, and then either receipt is good."""
        if (upload := self.find(upload.session, upload.id)).done:
            return upload
        try:
            done = replace(upload, done=stage(session, self.whole(upload), upload.name))
        except ImageError:
            self.remove(upload.id)
            raise
        except UploadConflictError:
            if (upload := self.find(upload.session, upload.id)).done:
                return upload
            raise
        self.save(done)
        return done

    def save(self, upload: Resumable) -> None:
        self._spool.write(upload.id, msgspec.json.encode(upload))

    def listed(self) -> Iterator[Resumable]:
        names = [blob.key for blob in self._spool.listed()]
        return filter(None, map(self._read, filter(_ID.fullmatch, names)))

    def remove(self, upload_id: str) -> None:
        """The record goes first, which is how a request that is still writing learns of it."""
        self._spool.delete(upload_id)
        self._remove_bytes(upload_id)

    def expire(self, *, dry_run: bool = False) -> list[int]:
        """Remove those that were abandoned or have lost their record, and give their sizes."""
        files: dict[str, list[Blob]] = {}
        for blob in self._spool.listed():
            files.setdefault(blob.key[:32], []).append(blob)
        sizes = []
        for name, found in files.items():
            unlisted = _ID.fullmatch(name) and all(blob.key != name for blob in found)
            if _expiry(found) < time.time() or (unlisted and self._read(name) is None):
                sizes.append(sum(blob.size for blob in found))
                for blob in () if dry_run else sorted(found, key=lambda blob: blob.key):
                    self._spool.delete(blob.key)
        if isinstance(self._spool, BucketSpool) and not dry_run:
            disk.remove(self._home / FOLDER)  # From before the store moved. None can be reached.
        return sizes

    def _read(self, upload_id: str) -> Resumable | None:
        try:
            return msgspec.json.decode(self._spool.read(upload_id), type=Resumable)
        except FileNotFoundError:
            return None

    def _remove_bytes(self, upload_id: str) -> None:
        for blob in self._spool.listed(f"{upload_id}."):
            self._spool.delete(blob.key)


def _expiry(files: list[Blob]) -> float:
    return max((blob.modified for blob in files), default=0) + LIFETIME_SECONDS

"""Uploads that are under way. Each is two files, so it outlasts the host."""

import fcntl
import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

import msgspec
from msgspec import Struct

from turnlog import disk
from turnlog.errors import BodyTooLargeError, NotFoundError, UploadConflictError
from turnlog.sessions.blocks import Attachment

LIFETIME_SECONDS = 24 * 3600
"""From the last byte received."""


class Uploaded(Struct, frozen=True):
    receipt: str
    attachment_id: str
    name: str
    bytes: int
    block: Attachment


class Resumable(Struct, frozen=True):
    id: str
    session: str
    name: str
    length: int
    metadata: str
    done: Uploaded | None = None


class Resumables:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._folder = home / "uploads"

    def create(self, session: str, name: str, length: int, metadata: str) -> Resumable:
        disk.check_room(self._home, length)
        upload = Resumable(secrets.token_hex(16), session, name, length, metadata)
        with disk.writing(self._folder):
            disk.make_folder(self._folder)
            self.data(upload).touch(0o600)
        self.save(upload)
        return upload

    def find(self, session: str, upload_id: str) -> Resumable:
        if re.fullmatch("[0-9a-f]{32}", upload_id):
            with suppress(FileNotFoundError):
                upload = msgspec.json.decode(
                    (self._folder / upload_id).read_bytes(), type=Resumable
                )
                if upload.session == session and self.expires(upload) > time.time():
                    return upload
        raise NotFoundError("there is no such upload in this session, or it has expired")

    def data(self, upload: Resumable) -> Path:
        return self._folder / f"{upload.id}.data"

    def offset(self, upload: Resumable) -> int:
        return upload.length if upload.done else self.data(upload).stat().st_size

    def expires(self, upload: Resumable) -> float:
        latest = self._folder / upload.id if upload.done else self.data(upload)
        return latest.stat().st_mtime + LIFETIME_SECONDS

    @contextmanager
    def held(self, upload: Resumable) -> Iterator[BinaryIO]:
        """Its data, open to append, for one request at a time."""
        try:
            # A complete one may be an object already, and so read-only.
            mode = "rb" if self.offset(upload) == upload.length else "r+b"
            file = self.data(upload).open(mode)
        except FileNotFoundError:
            raise UploadConflictError("this upload has just ended") from None
        with disk.writing(self._folder), file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UploadConflictError("another request is writing to this upload") from None
            file.seek(0, os.SEEK_END)
            yield cast(BinaryIO, file)

    def append(self, upload: Resumable, file: BinaryIO, chunks: Iterable[bytes]) -> None:
        """Whatever arrives is kept, even if the connection then breaks."""
        try:
            for chunk in chunks:
                if file.tell() + len(chunk) > upload.length:
                    raise BodyTooLargeError("there are more bytes than Upload-Length said")
                if chunk:
                    file.write(chunk)
        finally:
            file.flush()
            os.fsync(file.fileno())

    def save(self, upload: Resumable) -> None:
        with disk.replacing(self._folder / upload.id) as file:
            file.write(msgspec.json.encode(upload))
        if upload.done:
            self.data(upload).unlink(missing_ok=True)

    def listed(self) -> Iterator[Resumable]:
        for path in self._folder.glob("[0-9a-f]" * 32):
            with suppress(FileNotFoundError):
                yield msgspec.json.decode(path.read_bytes(), type=Resumable)

    def remove(self, upload_id: str) -> None:
        for path in sorted(self._folder.glob(f"{upload_id}*"), reverse=True):
            disk.remove(path)

    def expire(self, *, dry_run: bool = False) -> list[int]:
        """Remove those that were abandoned, and give their sizes."""
        files: dict[str, list[os.stat_result]] = {}
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                files.setdefault(path.name[:32], []).append(path.stat())
        sizes = []
        for upload_id, found in files.items():
            if max((s.st_mtime for s in found), default=0) + LIFETIME_SECONDS < time.time():
                sizes.append(sum(status.st_size for status in found))
                if not dry_run:
                    self.remove(upload_id)
        return sizes

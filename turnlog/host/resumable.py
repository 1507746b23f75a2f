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
from turnlog.host.refusals import BodyTooLargeError, NotFoundError, UploadConflictError
from turnlog.host.space import check_room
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
        check_room(self._home, length)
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
        draft = self._folder / f"{upload.id}.draft"
        with disk.writing(self._folder):
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(upload))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._folder / upload.id)
            disk.sync_folder(self._folder)
        if upload.done:
            self.data(upload).unlink(missing_ok=True)

    def remove(self, upload_id: str) -> None:
        for path in self._folder.glob(f"{upload_id}*"):
            path.unlink(missing_ok=True)

    def expire(self) -> None:
        latest: dict[str, float] = {}
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                upload_id = path.name.partition(".")[0]
                latest[upload_id] = max(latest.get(upload_id, 0), path.stat().st_mtime)
        for upload_id, touched in latest.items():
            if touched + LIFETIME_SECONDS < time.time():
                self.remove(upload_id)

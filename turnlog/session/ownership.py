"""One owner runs a session at a time.

A file lock tells a second runner at once, and frees itself when its holder dies. The epoch in each
event's header is the fence: an owner that was taken over can write nothing more.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from turnlog import disk
from turnlog.errors import SessionBusyError
from turnlog.session.journal import Journal


def is_owned(journal: Journal) -> bool:
    """For display only: it stays true after an owner is killed, until the next one leaves."""
    return _lock_path(journal).exists()


def _lock_path(journal: Journal) -> Path:
    return journal.home.path / "locks" / f"owner-{journal.history.stream}"


class Ownership:
    def __init__(self, journal: Journal, *, take_over: bool = False) -> None:
        self._journal = journal
        self._path = _lock_path(journal)
        self._lock: int | None = None
        with disk.writing(self._path):
            if take_over:
                self._path.unlink(missing_ok=True)
            while not self._held():
                self._acquire()
        try:
            with journal.lock:
                journal.epoch = None
                journal.refresh()
                journal.epoch = journal.standing.epoch + 1
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._lock is not None:
            self._journal.epoch = None
            if self._held():
                with suppress(OSError):
                    self._path.unlink()
            self._unlock()

    def _acquire(self) -> None:
        self._unlock()
        disk.make_folder(self._path.parent)
        self._lock = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._unlock()
            raise SessionBusyError(
                f"session {self._journal.history.name!r} is being run by another process or task. "
                "Wait for it, queue a message for it, or take it over."
            ) from None

    def _held(self) -> bool:
        """The last owner removes the file as it leaves, so a lock may be on one that is gone."""
        return self._lock is not None and os.fstat(self._lock).st_nlink > 0

    def _unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

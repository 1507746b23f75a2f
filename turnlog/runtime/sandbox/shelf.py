"""One session's files in one folder, so that one mount shows any number of them."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from turnlog import disk
from turnlog.attachments.names import FILES


@contextmanager
def shelf(home: Path) -> Iterator[Path]:
    """An empty shelf, which lasts for one run. Those that dead hosts left are removed first."""
    shelves = home / "sandboxes"
    with disk.locked(home / "sandboxes.lock"), disk.writing(shelves):
        disk.make_folder(shelves)
        for other in shelves.iterdir():
            with suppress(BlockingIOError, FileNotFoundError):
                _release(other, _claim(other))
        folder = Path(tempfile.mkdtemp(dir=shelves))
        claim = _claim(folder)
    try:
        (folder / FILES).mkdir(parents=True)
        yield folder
    finally:
        _release(folder, claim)


def shelve(file: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    try:
        place.hardlink_to(file)
    except OSError:
        shutil.copy(file, place)


def _claim(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _release(folder: Path, claim: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(claim)

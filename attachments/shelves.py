"""One session's files in one folder, so that one mount shows any number of them."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

from turnlog import disk
from turnlog.attachments.names import FILES, file_path


@contextmanager
def shelf(home: Path) -> Iterator[Path]:
    """An empty shelf, which lasts for one run. Those that dead hosts left are removed first."""
    shelves = home / "sandboxes"
    with disk.locked(home / "sandboxes.lock"), disk.writing(shelves):
        disk.make_folder(shelves)
        _sweep(shelves)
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


def unshelve(home: Path, object_ids: Iterable[str] = ()) -> None:
    """Remove the shelves that dead hosts left, and these objects from the shelves in use."""
    shelves = home / "sandboxes"
    with disk.locked(home / "sandboxes.lock"), disk.writing(shelves):
        _sweep(shelves)
        for folder, object_id in product(shelves.glob("*"), object_ids):
            disk.remove(folder / file_path(object_id, ""))


def _sweep(shelves: Path) -> None:
    for folder in shelves.glob("*"):
        with suppress(BlockingIOError, FileNotFoundError):
            _release(folder, _claim(folder))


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

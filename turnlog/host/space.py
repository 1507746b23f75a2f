"""Uploads must leave room for the log."""

import shutil
from pathlib import Path

from turnlog.errors import DiskFullError

RESERVE_BYTES = 256 * 2**20
"""Or a tenth of a small disk."""


def check_room(home: Path, size: int) -> None:
    disk = shutil.disk_usage(home)
    if disk.free - size < min(RESERVE_BYTES, disk.total // 10):
        raise DiskFullError("this upload would fill the host's disk, so it was refused")

"""Hand over what the code wrote. It has ended by now, so nothing changes while we look."""

import json
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from typing import BinaryIO

from .terms import MIB, Cap, Limits, Report


def send(
    to: BinaryIO, status: int | None, caps: list[Cap], given: set[str], limits: Limits
) -> None:
    """`given` names what was in the working folder before the code ran."""
    files, omitted = list[tuple[str, int]](), defaultdict[str, list[str]](list)
    room = limits.returned_bytes
    for path, found in _entries(given):
        if found is None:
            omitted["unreadable"].append(_printable(path))
        elif not stat.S_ISREG(found.st_mode):
            omitted["links and special files are left out"].append(_printable(path))
        elif len(files) == limits.returned_files:
            omitted[f"over the limit of {limits.returned_files} files"].append(_printable(path))
        elif found.st_size > room:
            reason = f"over the limit of {limits.returned_bytes / MIB:g} MiB in all"
            omitted[reason].append(_printable(path))
        else:
            files.append((path, found.st_size))
            room -= found.st_size
    named = [(_printable(path), size) for path, size in files]
    to.write(json.dumps(Report(status, caps, named, omitted)).encode() + b"\n")
    for path, _ in files:
        with open(path, "rb") as file:
            while chunk := file.read(MIB):
                to.write(chunk)


def _entries(given: set[str]) -> Iterator[tuple[str, os.stat_result | None]]:
    """All but folders, with None for what cannot be read. No link is followed."""
    paths = ["."]
    for path in paths:
        try:
            found = os.lstat(path)
            if stat.S_ISDIR(found.st_mode):
                inside = (os.path.normpath(f"{path}/{name}") for name in os.listdir(path))
                paths += sorted((new for new in inside if new not in given), key=_naturally)
            else:
                readable = stat.S_ISLNK(found.st_mode) or os.access(path, os.R_OK)
                yield path, found if readable else None
        except OSError:
            yield path, None


def _naturally(path: str) -> str:
    """Puts figure-2 before figure-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")[-300:]

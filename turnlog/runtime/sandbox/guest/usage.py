"""What the code's processes use between them, which no resource limit of the kernel covers."""

import os
import re
from contextlib import suppress

from .terms import SCRATCH_FOLDERS, Cap, Limits

_HELD = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap|VmPTE):\s+(\d+)", re.MULTILINE)
_SHARE = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.MULTILINE)


def tasks() -> list[tuple[str, str]]:
    """The process and thread ids of everything but the warden."""
    found = []
    for process in os.listdir("/proc"):
        if process.isdigit() and process != "1":
            with suppress(OSError):
                found += [(process, thread) for thread in os.listdir(f"/proc/{process}/task")]
    return found


def exceeded(limits: Limits) -> Cap | None:
    held = {}
    for process, thread in tasks():
        # Any live thread will do. The first may have ended, and then shows no memory.
        folder = f"/proc/{process}/task/{thread}"
        if process not in held and (size := _total(f"{folder}/status", _HELD)):
            held[process] = folder, size
    # Pages that forked processes share count many times in the quick sum, and once in the slow.
    quick = (size for _, size in held.values())
    slow = (_share(folder) for folder, _ in held.values())
    if sum(quick) > limits.memory_bytes and sum(slow) > limits.memory_bytes:
        return "memory_bytes"
    entries = sum(disk.f_files - disk.f_ffree for disk in map(os.statvfs, SCRATCH_FOLDERS))
    return "scratch_entries" if entries > limits.scratch_entries else None


def _share(folder: str) -> int:
    """A process can hide its share, and is then charged for all that it holds."""
    return _total(f"{folder}/smaps_rollup", _SHARE) or _total(f"{folder}/status", _HELD)


def _total(path: str, kibibytes: re.Pattern[bytes]) -> int:
    with suppress(OSError), open(path, "rb") as file:
        return 1024 * sum(map(int, kibibytes.findall(file.read())))
    return 0

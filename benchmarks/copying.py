"""Time and memory of moving a large file, each sample in a new process, timed after its imports."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Row, megabytes

MEBIBYTES = 2048
MEMORY_LIMIT = 64e6

PROGRAM = """
import hashlib, os, sys, time
from turnlog import Store

def peak():
    return next(int(l.split()[1]) * 1024 for l in open("/proc/self/status") if "VmHWM" in l)

def plain(source):
    digest = hashlib.sha256()
    with open(source, "rb") as reader, open(store.home / "copy", "wb") as writer:
        while chunk := reader.read(2**20):
            digest.update(chunk)
            writer.write(chunk)
        writer.flush()
        os.fsync(writer.fileno())

with Store(sys.argv[1]) as store:
    work = plain if sys.argv[2] == "plain" else getattr(store, sys.argv[2])
    before, start = peak(), time.perf_counter()
    work(*sys.argv[3:])
    print(time.perf_counter() - start, peak() - before)
"""


class Sampler:
    def __init__(self) -> None:
        self.memory: dict[str, float] = {}
        """The most that each kind of work has added to its process."""

    def seconds(self, home: Path, work: str, *arguments) -> float:
        """`work` is a method of `Store`, or `plain`: a loop that hashes, writes and syncs."""
        os.sync()
        command = [sys.executable, "-c", PROGRAM, home, work, *arguments]
        seconds, extra = map(float, subprocess.check_output(command).split())
        self.memory[work] = max(extra, self.memory.get(work, 0))
        return seconds

    def memory_row(self, work: str) -> Row:
        extra = self.memory[work]
        return Row(
            "Its extra memory", megabytes(extra), target="at most 64 MB", met=extra <= MEMORY_LIMIT
        )


def large_file(folder: Path) -> Path:
    with (path := folder / "large.bin").open("wb") as file:
        for _ in range(MEBIBYTES):
            file.write(os.urandom(2**20))
    return path

"""Attach a 2 GiB file, against a plain loop that hashes, writes and syncs it."""

import os
import shutil
import subprocess
import sys

from benchmarks.harness import Row, medians, megabytes, scratch, within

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

with Store(sys.argv[2]) as store:
    before, start = peak(), time.perf_counter()
    (store.attach if sys.argv[3] == "ours" else plain)(sys.argv[1])
    print(time.perf_counter() - start, peak() - before)
"""


def run():
    memory = {}

    def sample(side):
        command = [sys.executable, "-c", PROGRAM, source, folder / "home", side]
        seconds, extra = map(float, subprocess.check_output(command).split())
        memory[side] = max(extra, memory.get(side, 0))
        shutil.rmtree(folder / "home")
        os.sync()
        return seconds

    with scratch() as folder:
        source = folder / "large.bin"
        with source.open("wb") as file:
            for _ in range(MEBIBYTES):
                file.write(os.urandom(2**20))
        os.sync()
        times = medians(3, lambda: sample("ours"), lambda: sample("plain"))
    yield within("Ingest of 2 GiB", *times, 1.2)
    extra = memory["ours"]
    yield Row(
        "Its extra memory", megabytes(extra), target="at most 64 MB", met=extra <= MEMORY_LIMIT
    )

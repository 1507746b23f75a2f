"""What checkpoints cost the writers beside them, and what a new one costs.

Threads append for two seconds while a checkpoint is made after each second: by no one, by another
thread, or by a running process of low priority, like the host's. The three take turns on one
store, and each sample starts with every earlier event signed.

A new checkpoint covers 1,000 more events than the last, in a small store and in a very large one.
"""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.harness import Row, duration, medians, scratch, timed, within
from benchmarks.stores import fill
from benchmarks.texts import messages
from turnlog import Store, UserMessage

SECONDS = 2
SMALL, LARGE, NEW = 1000, 1_000_000, 1000

SIGNER = """
import os, sys
from turnlog import Store
os.nice(10)
with Store(sys.argv[1]) as store:
    for _ in sys.stdin:
        print(store.checkpoint().size, flush=True)
"""


def per_append(store, sessions, checkpoint) -> float:
    def write(session):
        first = session.version
        while not stop.is_set():
            session.append(UserMessage.of(texts[session.version % len(texts)]))
        return session.version - first

    texts, stop = messages(2000), threading.Event()
    store.checkpoint()
    with ThreadPoolExecutor(len(sessions)) as threads:
        start = time.perf_counter()
        counts = threads.map(write, sessions)
        try:
            for _ in range(SECONDS):
                time.sleep(1)
                checkpoint()
        finally:
            stop.set()
        appends = sum(counts)
        return (time.perf_counter() - start) / appends


def beside_appends(writers, who):
    def elsewhere():
        print(file=signer.stdin, flush=True)
        assert int(signer.stdout.readline())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        scratch() as home,
        Store(home) as store,
        subprocess.Popen([sys.executable, "-c", SIGNER, home], **pipes) as signer,
    ):
        elsewhere()
        sample = partial(per_append, store, [store.session(f"s{i}") for i in range(writers)])
        ways = lambda: None, store.checkpoint, elsewhere
        alone, thread, process = medians(15, *(partial(sample, way) for way in ways))
    yield within(f"Append, {who}, a checkpoint each second from a thread", thread, alone, 1.05)
    yield within("The same, from another process", process, alone, 1.05)


def next_checkpoint(store) -> float:
    store.session("new").append(*map(UserMessage.of, messages(NEW)))
    return timed(store.checkpoint)


def new_ones():
    with scratch() as folder, Store(folder / "small") as small, Store(folder / "large") as large:
        fill(small, 1, SMALL)
        fill(large, 100, LARGE)
        small.checkpoint()
        first = timed(large.checkpoint)
        times = medians(9, lambda: next_checkpoint(large), lambda: next_checkpoint(small))
    yield within(
        f"A checkpoint of {NEW:,} new events after {LARGE:,}, against {SMALL:,}", *times, 2
    )
    yield Row(f"The first checkpoint of {LARGE:,} events", duration(first))


def run():
    yield from beside_appends(1, "one writer")
    yield from beside_appends(64, "64 sessions")
    yield from new_ones()

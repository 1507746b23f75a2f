"""Verify a whole store and its checkpoint, at 100,000 events and at a million.

The events are in one session, or in sessions of 1,000. One event in a hundred is a request. Bare
SHA-256 hashes as many bytes as the events' parts have uncompressed, from memory, on one core. CPU
time counts the workers, so 2.0 times the wall time is both cores all of the time.
"""

import hashlib
import os

from benchmarks.harness import Row, duration, medians, scratch, timed, within
from benchmarks.stores import fill
from turnlog import Store
from turnlog.sessions.records import expanded_size

SMALL, LARGE = 100_000, 1_000_000
BUSY_CORES = 1.5


def bare(store) -> float:
    def hash_all():
        digest = hashlib.sha256()
        for at in range(0, size, len(chunk)):
            digest.update(chunk[: size - at])

    rows = store.log.ordered(0, store.log.size())
    size, chunk = sum(expanded_size(0, row.state) for row in rows), memoryview(os.urandom(2**20))
    return timed(hash_all)


def measure(sessions, events, rounds):
    """Seconds for each event, ours and bare, and the cores in use."""

    def verify():
        report = store.verify()
        assert report.ok
        assert report.passed["checkpoint"] == size

    with scratch() as home, Store(home) as store:
        fill(store, sessions, events)
        size = store.checkpoint().size
        before = os.times()
        [seconds] = medians(rounds, lambda: timed(verify))
        *cpu, wall = (now - then for now, then in zip(os.times(), before, strict=True))
        return seconds / size, bare(store) / size, sum(cpu) / wall


def run():
    for layout, sessions in (("one session", lambda _: 1), ("many sessions", lambda n: n // 1000)):
        each = {}
        for events, rounds in ((SMALL, 3), (LARGE, 1)):
            each[events], other, cores = measure(sessions(events), events, rounds)
            ours = each[events]
            yield Row(
                f"Verify {events:,} events in {layout}, against bare SHA-256",
                f"{duration(ours * events)}, {1 / ours:,.0f} a second",
                f"{1 / other:,.0f} a second",
                f"{ours / other:.1f}",
            )
            target, met = f"at least {BUSY_CORES}", cores >= BUSY_CORES
            yield Row("Its CPU time over its wall time", f"{cores:.2f}", target=target, met=met)
        yield within(
            "Time for each event, the larger against the smaller", each[LARGE], each[SMALL], 1.2
        )

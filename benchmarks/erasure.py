"""Erase one session among 1,000 and among 10,000, and 100 in one call.

Each session has about 20 events and a small file of its own. A time covers the whole erasure,
with the index and the database written anew. The first erasure in a store also has the index of
references to build, so it has its own row. The later ones take turns.
"""

from itertools import islice

from benchmarks.harness import Row, duration, medians, megabytes, scratch, timed, within
from benchmarks.stores import grow, turns
from turnlog import Store

FEW, MANY, AT_ONCE = 1000, 10_000, 100
EVENTS = 20


def populate(store, sessions):
    source = turns()
    for number in range(sessions):
        grow(session := store.session(f"s{number}"), EVENTS - 1, source)
        session.say("Keep this.", [store.attach(b"The file of %d." % number, "own.txt")])


def among(sessions):
    def erase(count):
        chosen = list(islice(names, count))
        seconds = timed(lambda: done.append(store.erase(*chosen)))
        assert len(done[-1].sessions) == len(done[-1].objects) == count
        return seconds

    names, done = (f"s{number}" for number in range(sessions)), []
    with scratch() as home, Store(home) as store:
        populate(store, sessions)
        first = erase(1)
        size = megabytes((home / "log.sqlite3").stat().st_size)
        one, many = medians(3, lambda: erase(1), lambda: erase(AT_ONCE))
    yield Row(f"Erase one session among {sessions:,}, in a log of {size}", duration(one))
    yield Row("The same, the first time", duration(first))
    yield within(
        f"Erase {AT_ONCE} of them at once, against one at a time", many, AT_ONCE * one, 0.1
    )


def run():
    yield from among(FEW)
    yield from among(MANY)

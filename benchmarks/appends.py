"""Durable appends. Both sides use SQLite in WAL mode with a sync for each commit.

Both make a few appends before the clock starts, so that threads and connections already exist.
"""

import asyncio
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from agents import SQLiteSession

from benchmarks.harness import faster, medians, scratch
from benchmarks.texts import messages
from turnlog import Store, UserMessage

WARM_UP = 20


def ours(sessions: int, texts: list[str]) -> float:
    def write(session):
        for text in texts[:WARM_UP]:
            session.append(UserMessage.of(text))
        warm.wait()
        for text in texts:
            session.append(UserMessage.of(text))

    starts = []
    warm = threading.Barrier(sessions, lambda: starts.append(time.perf_counter()))
    with scratch() as home, Store(home) as store, ThreadPoolExecutor(sessions) as threads:
        list(threads.map(write, [store.session(f"s{i}") for i in range(sessions)]))
        return (time.perf_counter() - starts[0]) / sessions / len(texts)


def from_asyncio(handles: list, texts: list[str]) -> float:
    """Through any sessions of the Agents SDK."""

    async def write(session, some):
        for text in some:
            await session.add_items([{"role": "user", "content": text}])

    async def write_all():
        await asyncio.gather(*(write(handle, texts[:WARM_UP]) for handle in handles))
        start = time.perf_counter()
        await asyncio.gather(*(write(handle, texts) for handle in handles))
        return time.perf_counter() - start

    return asyncio.run(write_all()) / len(handles) / len(texts)


def peer(sessions: int, texts: list[str]) -> float:
    with scratch() as folder:
        handles = [SQLiteSession(f"s{i}", folder / "peer.db") for i in range(sessions)]
        with closing(sqlite3.connect(folder / "peer.db")) as database:
            assert database.execute("PRAGMA synchronous").fetchone() == (2,), "it must be FULL"
        seconds = from_asyncio(handles, texts)
        for handle in handles:
            handle.close()
    return seconds


def run():
    for path, sessions, each, target in (
        ("Durable append, 64 sessions", 64, 100, 10),
        ("Durable append, one writer", 1, 2000, 1.3),
    ):
        case = sessions, messages(each)
        yield faster(path, *medians(5, lambda c=case: ours(*c), lambda c=case: peer(*c)), target)

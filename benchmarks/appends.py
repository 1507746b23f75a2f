"""Durable appends. Both sides use SQLite in WAL mode with a sync for each commit."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from agents import SQLiteSession

from benchmarks.harness import faster, medians, scratch, timed
from benchmarks.texts import messages
from turnlog import Store, UserMessage


def ours(sessions: int, texts: list[str]) -> float:
    def write(session):
        for text in texts:
            session.append(UserMessage.of(text))

    with scratch() as home, Store(home) as store, ThreadPoolExecutor(sessions) as threads:
        handles = [store.session(f"s{i}") for i in range(sessions)]
        return timed(lambda: list(threads.map(write, handles))) / sessions / len(texts)


def peer(sessions: int, texts: list[str]) -> float:
    async def write(session):
        for text in texts:
            await session.add_items([{"role": "user", "content": text}])

    async def write_all():
        await asyncio.gather(*map(write, handles))

    with scratch() as folder:
        handles = [SQLiteSession(f"s{i}", folder / "peer.db") for i in range(sessions)]
        with closing(sqlite3.connect(folder / "peer.db")) as database:
            assert database.execute("PRAGMA synchronous").fetchone() == (2,), "it must be FULL"
        seconds = timed(lambda: asyncio.run(write_all()))
        for handle in handles:
            handle.close()
    return seconds / sessions / len(texts)


def run():
    for path, sessions, each, target in (
        ("Durable append, 64 sessions", 64, 100, 10),
        ("Durable append, one writer", 1, 2000, 1.3),
    ):
        case = sessions, messages(each)
        yield faster(path, *medians(5, lambda c=case: ours(*c), lambda c=case: peer(*c)), target)

"""The store's paths against LangGraph with its SQLite saver. Both sync each commit.

The history is tried as a list and as a `DeltaChannel`, and the faster counts.
"""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks import appends, graph_peer, resume, turns
from benchmarks.graph_peer import Deltas, Listed, conversation, put_each
from benchmarks.harness import build, faster, medians, scratch, timed
from benchmarks.texts import messages

RESUME = """
import json, sqlite3, sys, time
from langgraph.checkpoint.sqlite import SqliteSaver
start = time.perf_counter()
saver = SqliteSaver(sqlite3.connect(sys.argv[1]))
history = saver.get({"configurable": {"thread_id": "s"}})["channel_values"]["messages"]
body = json.dumps({"model": "m", "messages": history}, separators=(",", ":")).encode()
print(time.perf_counter() - start, len(body))
"""


@contextmanager
def saver_at(path):
    with closing(sqlite3.connect(path, check_same_thread=False)) as database:
        assert database.execute("PRAGMA synchronous").fetchone() == (2,), "it must be FULL"
        yield SqliteSaver(database)


def appending(sessions: int, texts: list[str]) -> float:
    def write(number):
        put_each(saver, f"s{number}", texts)

    with (
        scratch() as folder,
        saver_at(folder / "db") as saver,
        ThreadPoolExecutor(sessions) as pool,
    ):
        write(-1)
        return timed(lambda: list(pool.map(write, range(sessions)))) / sessions / len(texts)


def turn(state) -> float:
    with scratch() as folder, saver_at(folder / "db") as saver:
        return graph_peer.turn(saver, state)


def run():
    for path, sessions, each in (("64 sessions", 64, 100), ("one writer", 1, 2000)):
        sides = (partial(side, sessions, messages(each)) for side in (appends.ours, appending))
        yield faster(f"LangGraph: durable append, {path}", *medians(3, *sides))
    with scratch() as folder:
        build(folder / "turns", turns.HISTORY)
        sides = (
            partial(turns.ours, folder / "turns", "openai-chat"),
            *(partial(turn, s) for s in (Listed, Deltas)),
        )
        ours, *theirs = medians(3, *sides)
        yield faster("LangGraph: a turn at 2,000 messages", ours, min(theirs))
        build(folder / "resume", resume.HISTORY)
        with saver_at(folder / "db") as saver:
            conversation(saver, Listed, "s", resume.HISTORY)
        sides = (resume.OURS, folder / "resume"), (RESUME, folder / "db")
        times = medians(7, *(partial(resume.sample, *side) for side in sides))
        yield faster("LangGraph: cold resume of 10,000 messages", *times)

"""The store's paths against LangGraph with its SQLite saver. Both sync each commit.

Its append is a checkpoint that holds only the new message. Its graph is one node that answers at
once, over plain dicts, with `durability="sync"`. The history is tried as a list and as a
`DeltaChannel`, and the faster counts. It never pays to serialise a request during a turn.
"""

import asyncio
import operator
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Annotated, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

from benchmarks import appends, resume, turns
from benchmarks.harness import build, faster, items, medians, scratch, timed
from benchmarks.texts import messages

THREAD = {"configurable": {"thread_id": "s"}}

RESUME = """
import json, sqlite3, sys, time
from langgraph.checkpoint.sqlite import SqliteSaver
start = time.perf_counter()
saver = SqliteSaver(sqlite3.connect(sys.argv[1]))
history = saver.get({"configurable": {"thread_id": "s"}})["channel_values"]["messages"]
body = json.dumps({"model": "m", "messages": history}, separators=(",", ":")).encode()
print(time.perf_counter() - start, len(body))
"""


class Listed(TypedDict):
    messages: Annotated[list, operator.add]


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(lambda old, writes: sum(writes, old))]


@contextmanager
def saver_at(path):
    with closing(sqlite3.connect(path, check_same_thread=False)) as database:
        assert database.execute("PRAGMA synchronous").fetchone() == (2,), "it must be FULL"
        yield SqliteSaver(database)


def graph_with(saver, state, history: int):
    reply = {"messages": items(messages(2))[1:]}
    builder = StateGraph(state).add_node("model", lambda _: reply).add_edge(START, "model")
    graph = builder.compile(checkpointer=saver)
    graph.invoke({"messages": items(messages(history - 1))}, THREAD, durability="sync")
    return graph


def appending(sessions: int, texts: list[str]) -> float:
    def write(number):
        config = {"configurable": {"thread_id": f"s{number}", "checkpoint_ns": ""}}
        for item in items(texts):
            checkpoint = empty_checkpoint() | {"channel_values": {"messages": [item]}}
            config = saver.put(config, checkpoint, {}, {})

    with (
        scratch() as folder,
        saver_at(folder / "db") as saver,
        ThreadPoolExecutor(sessions) as pool,
    ):
        write(-1)
        return timed(lambda: list(pool.map(write, range(sessions)))) / sessions / len(texts)


def median_turn(graph) -> float:
    async def turn(text):
        graph.invoke({"messages": items([text])}, THREAD, durability="sync")

    return asyncio.run(turns.median_turn(turn))


def turn(state) -> float:
    with scratch() as folder, saver_at(folder / "db") as saver:
        return median_turn(graph_with(saver, state, turns.HISTORY))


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
            graph_with(saver, Listed, resume.HISTORY)
        sides = (resume.OURS, folder / "resume"), (RESUME, folder / "db")
        times = medians(7, *(partial(resume.sample, *side) for side in sides))
        yield faster("LangGraph: cold resume of 10,000 messages", *times)

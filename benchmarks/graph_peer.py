"""LangGraph's side of an append and of a turn, on any of its savers.

Its append is a checkpoint that holds only the new message, which spares it the graph and the
history. Its graph is one node that answers at once, over plain dicts, with `durability="sync"`, as
ours log each step before the next begins. It never pays to serialise a request during a turn.
"""

import asyncio
import operator
from typing import Annotated, TypedDict
from uuid import uuid4

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import START, StateGraph

from benchmarks.harness import items
from benchmarks.texts import messages
from benchmarks.turns import HISTORY, median_turn


class Listed(TypedDict):
    messages: Annotated[list, operator.add]


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(lambda old, writes: sum(writes, old))]


def put_each(saver, thread: str, texts: list[str]) -> None:
    config = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
    for item in items(texts):
        checkpoint, versions = empty_checkpoint(), {"messages": uuid4().hex}
        checkpoint.update(channel_values={"messages": [item]}, channel_versions=versions)
        config = saver.put(config, checkpoint, {}, versions)


def conversation(saver, state, thread: str, history: int):
    """A function that takes one more turn, after this many messages."""
    reply, config = {"messages": items(messages(2))[1:]}, {"configurable": {"thread_id": thread}}
    builder = StateGraph(state).add_node("model", lambda _: reply).add_edge(START, "model")
    graph = builder.compile(checkpointer=saver)

    def say(*texts: str) -> None:
        graph.invoke({"messages": items(texts)}, config, durability="sync")

    say(*messages(history - 1))
    return say


def turn(saver, state) -> float:
    say = conversation(saver, state, uuid4().hex, HISTORY)

    async def one(text):
        say(text)

    return asyncio.run(median_turn(one))

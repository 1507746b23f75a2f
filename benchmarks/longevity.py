"""What grows, and what must not, as sessions get long and many. This one takes several minutes."""

import gc
import statistics
import time
from pathlib import Path

import trio

from benchmarks.harness import medians, megabytes, scratch, within
from benchmarks.resume import OURS, sample
from benchmarks.texts import messages
from benchmarks.turns import instant_model
from turnlog import Agent, AssistantMessage, Store, UserMessage

SAMPLE = 400
"""Turns. Enough to take in two compactions, so the mean counts their cost."""


def memory() -> int:
    """The process's own, without the file cache that it has mapped."""
    gc.collect()
    status = Path("/proc/self/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024


async def converse(agent, session, turns) -> float:
    seconds = []
    for text in messages(turns):
        start = time.perf_counter()
        await agent.run(session, text)
        seconds.append(time.perf_counter() - start)
    return statistics.mean(seconds)


def one_long_session(agent):
    with (
        scratch() as young_home,
        scratch() as old_home,
        Store(young_home) as young,
        Store(old_home) as old,
    ):
        session = old.session("s")
        trio.run(converse, agent, session, 500)
        early = memory()
        for _ in range(99):
            trio.run(converse, agent, session, 500)
        late = memory()

        def from_turn_500():
            other = young.session(str(time.time_ns()))
            trio.run(converse, agent, other, 500 - SAMPLE // 2)
            return trio.run(converse, agent, other, SAMPLE)

        times = medians(3, lambda: trio.run(converse, agent, session, SAMPLE), from_turn_500)
    yield within("Turn 50,000 against turn 500", *times, 1.2)
    yield within("Memory at those turns", late, early, 1.2, megabytes)


def compacted(home, events):
    batch = [
        (UserMessage, AssistantMessage)[i % 2].of(text) for i, text in enumerate(messages(999))
    ]
    with Store(home) as store:
        session = store.session("s")
        session.configure(model="m")
        while session.version < events:
            session.append(*batch)
            session.context.compact(session.context.cut(200_000), "A summary.", "benchmark")


def resuming():
    with scratch() as small, scratch() as large:
        compacted(small, 10_000)
        compacted(large, 1_000_000)
        times = medians(
            9, lambda: sample(OURS, large, 100_000), lambda: sample(OURS, small, 100_000)
        )
    yield within("Resume of a million events, compacted, against 10,000", *times, 2)


def many_sessions(agent):
    async def serve(numbers):
        for number in numbers:
            await converse(agent, store.session(str(number)), 1)

    with scratch() as home, Store(home) as store:
        trio.run(serve, range(1000))
        few = memory()
        trio.run(serve, range(1000, 10_000))
        many = memory()
    yield within("Memory after 10,000 sessions, against 1,000", many, few, 1.02, megabytes)


def run():
    agent = Agent(instant_model("openai-chat", *messages(1)), tools=[])
    yield from many_sessions(agent)
    yield from one_long_session(agent)
    yield from resuming()

"""The appends and the turn of `appends` and `turns`, on text that nothing was tuned to."""

import asyncio
from functools import partial

from benchmarks import appends, turns
from benchmarks.harness import converse, faster, medians, scratch
from benchmarks.texts import chinese, messages
from turnlog import Store


def long(count: int) -> list[str]:
    texts = messages(100 * count)
    return ["\n".join(texts[start : start + 100]) for start in range(0, len(texts), 100)]


def run():
    for kind, texts, history, each in (
        ("Chinese", chinese, 2000, 50),
        ("100 KB texts", long, 100, 5),
    ):
        for path, sessions, number in (("64 sessions", 64, each), ("one writer", 1, 20 * each)):
            sides = (
                partial(side, sessions, texts(number)) for side in (appends.ours, appends.peer)
            )
            yield faster(f"{kind}: durable append, {path}", *medians(3, *sides))
        with scratch() as folder:
            with Store(folder / "home") as store:
                converse(store.session("s"), earlier := texts(history))
            ours = partial(turns.ours, folder / "home", "openai-chat")
            times = medians(3, ours, lambda f=folder, e=earlier: asyncio.run(turns.peer(f, e)))
        yield faster(f"{kind}: a turn at {history:,} messages", *times)

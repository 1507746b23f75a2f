"""A turn with 200 files already decided, against one with none and a history of the same size."""

import trio

from benchmarks.harness import medians, scratch, within
from benchmarks.texts import messages
from benchmarks.turns import median_turn
from turnlog import Agent, ScriptedModel, Store

FILES = 200


def run():
    agent = Agent(ScriptedModel(lambda _: "Done."), compact=False)
    with scratch() as home, Store(home) as store:
        files, plain = store.session("files"), store.session("plain")
        for number, text in enumerate(messages(FILES)):
            agent.run_sync(files, "Keep this.", [store.attach(text.encode(), f"{number}.txt")])
        while plain.requests == 0 or len(plain.next_request().body) < len(
            files.next_request().body
        ):
            agent.run_sync(plain, "".join(messages(2)))
        turns = [
            lambda s=s: trio.run(median_turn, lambda t: agent.run(s, t)) for s in (files, plain)
        ]
        yield within("A turn with 200 files decided, against none", *medians(3, *turns), 1.5)

"""A whole turn at 2,000 messages, with a model that answers at once.

Ours builds the body and goes through the HTTP client and the stream reader. The peer's model is
called directly, so the peer never pays to serialise its request.
"""

import asyncio
import statistics
import time

import agents
import trio
from openai.types.responses import ResponseOutputMessage, ResponseOutputText

from benchmarks.harness import build, faster, items, scratch
from benchmarks.texts import messages
from turnlog import Agent, ScriptedModel, Store

HISTORY = 2000
TURNS = 30


class InstantModel(agents.Model):
    def __init__(self, text):
        self.text = text

    async def get_response(self, *_, **__):
        text = ResponseOutputText(type="output_text", text=self.text, annotations=[])
        reply = ResponseOutputMessage(
            id="m", type="message", role="assistant", status="completed", content=[text]
        )
        return agents.ModelResponse(output=[reply], usage=agents.Usage(), response_id=None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


async def median_turn(turn):
    seconds = []
    for text in messages(TURNS):
        start = time.perf_counter()
        await turn(text)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def ours(home) -> float:
    [answer] = messages(1)
    agent = Agent(ScriptedModel(lambda _: answer), tools=[])
    with Store(home) as store:
        session = store.session("s")
        return trio.run(median_turn, lambda text: agent.run(session, text))


async def peer(path) -> float:
    agents.set_tracing_disabled(True)
    agent = agents.Agent(name="peer", model=InstantModel(*messages(1)))
    session = agents.SQLiteSession("s", path)
    await session.add_items(items(messages(HISTORY)))
    seconds = await median_turn(lambda text: agents.Runner.run(agent, text, session=session))
    session.close()
    return seconds


def run():
    with scratch() as folder:
        build(folder / "home", HISTORY)
        times = ours(folder / "home"), asyncio.run(peer(folder / "peer.db"))
    yield faster("A turn at 2,000 messages", *times, 10)

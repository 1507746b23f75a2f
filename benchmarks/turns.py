"""A whole turn at 2,000 messages, with a model that answers at once.

Ours builds the body and goes through the HTTP client and the stream reader. The peer's model is
called directly, so the peer never pays to serialise its request.
"""

import asyncio
import json
import statistics
import tempfile
import time
from functools import partial

import agents
import httpx2
import trio
from openai.types.responses import ResponseOutputMessage, ResponseOutputText

from benchmarks.harness import build, faster, items, medians, scratch
from benchmarks.texts import messages
from turnlog import Agent, Model, Store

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


def instant_model(provider, answer):
    """It streams the whole answer as one delta."""
    block = {"type": "text", "text": ""}
    item = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": answer}]}
    events = {
        "openai-chat": [{"choices": [{"delta": {"content": answer}, "finish_reason": "stop"}]}],
        "openai-responses": [
            {"type": "response.output_text.delta", "delta": answer},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {}},
        ],
        "anthropic": [
            {"type": "content_block_start", "index": 0, "content_block": block},
            {
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": answer},
            },
            {"type": "message_stop"},
        ],
    }[provider]
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    headers = {"content-type": "text/event-stream"}
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(200, content=stream, headers=headers)
    )
    return Model("m", provider=provider, api_key="", transport=transport)


def ours(home, provider) -> float:
    # The peer does not compact either, so both carry the whole history.
    agent = Agent(instant_model(provider, *messages(1)), tools=[], compact=False)
    with Store(home) as store:
        session = store.fork("s")
        return trio.run(median_turn, lambda text: agent.run(session, text))


async def peer(folder, history: list[str]) -> float:
    agents.set_tracing_disabled(True)
    agent = agents.Agent(name="peer", model=InstantModel(*messages(1)))
    session = agents.SQLiteSession("s", tempfile.mkstemp(dir=folder)[1])
    await session.add_items(items(history))
    seconds = await median_turn(lambda text: agents.Runner.run(agent, text, session=session))
    session.close()
    return seconds


def run():
    with scratch() as folder:
        build(folder / "home", HISTORY)
        for provider in ("openai-chat", "openai-responses", "anthropic"):
            sides = (
                partial(ours, folder / "home", provider),
                lambda: asyncio.run(peer(folder, messages(HISTORY))),
            )
            yield faster(f"A turn at 2,000 messages, {provider}", *medians(3, *sides), 10)

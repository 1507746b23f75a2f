"""Keep an OpenAI Agents SDK session and its requests in one record, which outlives clearing.

For the real provider, leave out FAKE and give your own key and model.

It prints:

    Hello!
    the agent remembers 0 items
    the log keeps ['Hi', 'Hello!'] and 1 request
"""

import asyncio
import tempfile

import httpx2
import openai
from agents import Agent, OpenAIResponsesModel, RunConfig, Runner

from turnlog import Store
from turnlog.integrations.http import AsyncRecordingTransport
from turnlog.integrations.openai_agents import TurnlogSession


def provider(request: httpx2.Request) -> httpx2.Response:
    content = [{"type": "output_text", "text": "Hello!", "annotations": []}]
    message = {"type": "message", "id": "1", "role": "assistant", "status": "completed"}
    return httpx2.Response(200, json={"id": "1", "output": [message | {"content": content}]})


FAKE = httpx2.MockTransport(provider)


async def main(store: Store) -> None:
    transport = AsyncRecordingTransport(store, "support", FAKE)
    client = openai.AsyncOpenAI(api_key="none", http_client=httpx2.AsyncClient(transport=transport))
    agent = Agent("assistant", model=OpenAIResponsesModel("my-model", client))
    session = TurnlogSession(store, "support")
    config = RunConfig(tracing_disabled=True)
    print((await Runner.run(agent, "Hi", session=session, run_config=config)).final_output)

    await session.clear_session()
    print("the agent remembers", len(await session.get_items()), "items")
    record = store.session("support")
    batches = [entry.said for entry in record.transcript() if entry.type == "items/added"]
    texts = [said.blocks[0].text for batch in batches for said in batch]
    print("the log keeps", texts, "and", record.requests, "request")


with tempfile.TemporaryDirectory() as home, Store(home) as store:
    asyncio.run(main(store))

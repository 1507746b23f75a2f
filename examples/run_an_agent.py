"""Run a turn with an attachment and a tool of your own, then audit it.

For a real model, replace ScriptedModel(script) with Model("NAME", "http://localhost:8080/v1").

It prints:

    The total is 42.
    2 requests, the second extends the first
    verified: True
    the fork has 1 message
"""

import json
import tempfile

from turnlog import Agent, ScriptedModel, Store, ToolCall, read


def add(numbers: list[int]) -> int:
    """Add up some numbers."""
    return sum(numbers)


def script(body: bytes) -> str | ToolCall:
    last = json.loads(body)["messages"][-1]
    if last["role"] == "tool":
        return f"The total is {last['content']}."
    return ToolCall("call_1", "add", '{"numbers": [40, 2]}')


with tempfile.TemporaryDirectory() as home, Store(home) as store:
    agent = Agent(ScriptedModel(script), system="Be brief.", tools=[read, add], policy="handle")
    session = store.session("sums")
    numbers = store.attach(b"40\n2\n", "numbers.txt")
    print(agent.run_sync(session, "Add these up.", attach=[numbers]).text)

    print(session.requests, "requests, the second", store.diff("sums", 1, 2).relation, "the first")
    print("verified:", store.verify().ok)

    question = next(entry for entry in session.transcript() if entry.type == "user/message")
    fork = store.fork("sums", "second try", at=question.version)
    print(
        "the fork has",
        sum(entry.type.endswith("/message") for entry in fork.transcript()),
        "message",
    )

"""What the transcript and `diff` make of other programs' calls."""

import json

import httpx2
import pytest

from tests.formats import Say
from tests.integrations.sdks import client_of, entries, poster, talk, transport
from tests.integrations.server import STREAM
from turnlog import Usage

MARK = {"cache_control": {"type": "ephemeral"}}
SCHEMA = {"type": "object", "properties": {"role": {"type": "string"}}}
CALL = 'clock({"zone": "UTC"})'


def user(text):
    return {"role": "user", "content": text}


def chat(client, history, stream):
    tools = [{"type": "function", "function": {"name": "clock", "parameters": SCHEMA}}]
    messages = [{"role": "system", "content": "Be brief."}, *history]
    options = {
        "model": "m",
        "messages": messages,
        "tools": tools,
        "stop": ["a long way to stop" * 2],
    }
    if stream:
        with client.chat.completions.stream(**options) as events:
            reply = events.get_final_completion().choices[0].message
    else:
        reply = client.chat.completions.create(**options).choices[0].message
    history.append(reply.model_dump(exclude_none=True))
    for call in reply.tool_calls or ():
        history.append({"role": "tool", "tool_call_id": call.id, "content": "noon"})


def responses(client, history, stream):
    tools = [{"type": "function", "name": "clock", "parameters": SCHEMA}]
    options = {"instructions": "Be brief.", "include": ["reasoning.encrypted_content"]}
    reply = client.responses.create(model="m", input=history, tools=tools, stream=stream, **options)
    for item in ([*reply][-1].response if stream else reply).output:
        history.append(item.model_dump(exclude_none=True))
        if item.type == "function_call":
            history.append(
                {"type": "function_call_output", "call_id": item.call_id, "output": "noon"}
            )


def anthropic(client, history, stream):
    *older, last = history
    content = last["content"]
    [block] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    options = {"messages": [*older, user([block | MARK])], "model": "m", "max_tokens": 9}
    options["system"] = [{"type": "text", "text": "Be brief.", **MARK}]
    options["tools"] = [{"name": "clock", "input_schema": SCHEMA}]
    if stream:
        with client.messages.stream(**options) as events:
            reply = events.get_final_message()
    else:
        reply = client.messages.create(**options)
    history.append({"role": "assistant", "content": [b.to_dict() for b in reply.content]})
    for block in reply.content:
        if block.type == "tool_use":
            history.append(
                user([{"type": "tool_result", "tool_use_id": block.id, "content": "noon"}])
            )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("step", [chat, responses, anthropic])
def test_a_conversation_with_tools_reads_as_it_went(store, server, step, stream):
    server.script = [
        Say(calls=[("clock", {"zone": "UTC"})]),
        Say("It is noon."),
        *[Say("Sure?")] * 2,
    ]
    history = []
    with httpx2.Client(transport=transport("sync", store)) as http:
        client = client_of(step.__name__, http, server.origin)
        for text in ("What time is it?", None, "yes", "yes"):
            history += [user(text)] if text else []
            step(client, history, stream)
    lines = [line.replace('":"', '": "') for line in talk(store)]
    assert sorted(lines[:3]) == ["model: m", "system: Be brief.", "tools: clock"]
    assert lines[3:] == [
        "user: What time is it?",
        f"assistant: {CALL}",
        "tool: noon",
        "assistant: It is noon.",
        *["user: yes", "assistant: Sure?"] * 2,
    ]
    [[called], *later] = [entry.said for entry in entries(store, "response/recorded")]
    assert {called.usage, *(said.usage for [said] in later)} == {Usage(10, 3, 4)}
    assert entries(store, "request/recorded")[1].said[0].call_id == called.blocks[0].id
    assert [store.diff("s", n, n + 1).relation for n in (1, 2, 3)] == ["extends"] * 3


def test_a_repeated_input_is_shown_when_the_provider_keeps_the_history(store):
    for previous in ("resp_1", "resp_2"):
        poster(store)(json={"input": "yes", "previous_response_id": previous})
    assert talk(store) == ["user: yes"] * 2


HISTORY = [{"role": "system", "content": "Be brief."}, user("one"), user("two")]
MARKED = [*HISTORY[:2], user([{"type": "text", "text": "two", **MARK}]), user("three")]


@pytest.mark.parametrize(
    ("changes", "reason", "path"),
    [
        ({"messages": MARKED}, "", "messages[3]"),
        ({"system": [{"type": "text", "text": "Hi", **MARK}]}, "", "system"),
        ({"temperature": 1}, "", "temperature"),
        ({"messages": [user("new")], "previous_response_id": "r"}, "", "messages[0].role"),
        ({"model": "n"}, "the model", "model"),
        ({"tools": [{"name": "b"}]}, "the tools", "tools[0].name"),
        ({"system": "Ho"}, "the system prompt", "system"),
        ({"messages": [HISTORY[0] | {"content": "x"}]}, "the system prompt", "messages[0].content"),
        ({"messages": HISTORY[::2]}, "the history: it dropped message 1", "messages[1].content"),
        ({"messages": HISTORY[:2]}, "the history: it dropped message 2", "messages[2]"),
        (
            {"messages": [*HISTORY[:2], user("2")]},
            "the history: it rewrote message 2",
            "messages[2].content",
        ),
    ],
)
def test_diff_explains_a_cache_miss(store, changes, reason, path):
    first = {"messages": HISTORY, "model": "m", "system": "Hi", "tools": [{"name": "a"}]}
    for body in (first, first | changes):
        poster(store)(content=json.dumps(body))
    found = store.diff("s", 1, 2)
    assert (found.relation, found.path) == ("breaks" if reason else "extends", path)
    assert found.cause.reason == (reason and f"the program changed {reason}")


def test_a_long_stream_is_still_read(store):
    chunk = {"choices": [{"delta": {"content": "word "}}], "padding": "x" * 5000}
    body = f"data: {json.dumps(chunk)}\n\n" * 1000
    poster(store, answer=lambda _: httpx2.Response(200, text=body, headers=STREAM))(json={})
    assert talk(store) == ["assistant: " + "word " * 1000]

import base64
import json

import pydantic
from msgspec import Raw
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from tests.samples import pdf, picture
from turnlog import AssistantMessage, ToolCall, ToolResult, ToolSpec, UserMessage

READ = ToolSpec("read", "Reads.", {"type": "object", "properties": {}})


def messages(session):
    return json.loads(session.next_request().body)["messages"]


def test_a_body_is_what_the_official_sdk_describes(store, session):
    image = store.attach(picture(), "red.png")
    session.configure(system="Be brief.", tools=[READ], options={"temperature": 0})
    session.append(
        UserMessage.of("Look", image, store.attach(b"x", "a.txt"), store.attach(pdf("x"))),
    )
    session.log_request()
    session.append(
        AssistantMessage.of(ToolCall("a", "read"), ToolCall("b", "read")),
        ToolResult.of("b", image),
        ToolResult.of("a", "text"),
    )
    body = json.loads(session.next_request().body)
    adapter = pydantic.TypeAdapter(CompletionCreateParamsStreaming)
    checked = adapter.validate_python(body, strict=True)
    assert json.loads(json.dumps(checked, default=list)) == body

    assert list(body)[-1] == "messages"
    roles = [message["role"] for message in body["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "tool", "user"]
    url = "data:image/png;base64," + base64.b64encode(picture()).decode()
    assert body["messages"][-1]["content"][-1] == {"type": "image_url", "image_url": {"url": url}}


def test_every_file_becomes_one_handle_in_tool_results_too(home, store, session):
    file = store.attach(b"the content", "notes.txt")
    session.configure(tools=[READ], policy="handle")
    session.append(
        UserMessage.of(file), AssistantMessage.of(ToolCall("a", "read")), ToolResult.of("a", file)
    )
    asked, _, result = messages(session)
    assert asked["content"] == result["content"]
    assert f'"{session.path(file).relative_to(home)}"' in asked["content"]
    assert '"notes.txt" (11 bytes)' in asked["content"]
    assert b"the content" not in session.next_request().body
    assert str(home) not in asked["content"]


def test_provider_fields_and_arguments_go_back_byte_for_byte(session):
    call = ToolCall(
        "a", "f", '{ "b":1.50,"a":2 }', {"extra_content": Raw(b'{"z":1e2,"a":"\\u00e9"}')}
    )
    session.append(
        AssistantMessage((call,), extra={"reasoning_content": Raw(b'""')}), ToolResult.of("a", "")
    )
    assert (
        b'"arguments":"{ \\"b\\":1.50,\\"a\\":2 }"},"extra_content":{"z":1e2,"a":"\\u00e9"}}],'
        b'"reasoning_content":""}'
    ) in session.next_request().body


def test_what_a_provider_would_refuse_for_ever_stays_out_of_the_request(session):
    cut = AssistantMessage.of("I will", ToolCall("a", "f", '{"x'))
    session.append(
        AssistantMessage(()),
        AssistantMessage(cut.blocks, "length"),
        AssistantMessage.of(ToolCall("b", "f", "{broken")),
        ToolResult.of("b", "error"),
    )
    first, second, _ = messages(session)
    assert first == {"role": "assistant", "content": "I will"}
    assert second["tool_calls"][0]["function"]["arguments"] == "{}"
    assert list(session.transcript())[3].event.blocks == cut.blocks


def test_options_can_turn_streaming_off(session):
    session.say("hi")
    session.configure(options={"stream": False})
    assert session.next_request().body.startswith(b'{"model":"m","stream":false,"messages":[')

import email.utils
import json
import threading
import time

import anthropic
import openai
import pydantic
import pytest
import trio
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.formats import FORMATS, Say, refusal, use
from tests.provider import chunk
from tests.samples import everything_stored, logged, pdf, picture
from turnlog import Agent, Model, ToolContext, Usage, errors, read_reply

SDK_TYPES = {
    "openai-chat": CompletionCreateParamsStreaming,
    "openai-responses": ResponseCreateParamsStreaming,
    "anthropic": MessageCreateParamsStreaming,
}


def draw(context: ToolContext, colour: str) -> list:
    """Draws."""
    return [
        "Here.",
        context.session.attach(picture(color=colour)),
        context.session.attach(pdf(colour)),
    ]


def nothing() -> str:
    return ""


TWO_CALLS = Say("Drawing.", [("draw", {"colour": "red"}), ("nothing", {})], thinking="")


def test_requests_are_what_the_official_sdk_describes(store, session, provider, model):
    provider.script = [TWO_CALLS, Say("Done.", thinking="It went well.")]
    agent = Agent(model, system="Be brief.", tools=[draw, nothing])
    files = [
        store.attach(picture(color="blue")),
        store.attach(pdf("x"), "a.pdf"),
        store.attach(b"text"),
    ]
    reply = agent.run_sync(session, "Look.", files)
    agent.run_sync(store.session("s"), "More.")

    assert (reply.text, reply.usage) == ("Done.", Usage(input=10, output=3, cached=4))
    body = json.loads(provider.bodies[-1])
    for message in body.get("messages", ()):
        message.pop("reasoning_content", None)  # Not OpenAI's own.
    adapter = pydantic.TypeAdapter(SDK_TYPES[model.provider])
    checked = adapter.validate_python(body, strict=True)
    assert json.loads(json.dumps(checked, default=list)) == body
    assert provider.bodies[-1].count(b"base64") == 4
    assert provider.bodies[2].startswith(provider.bodies[1][:-2])
    assert [store.request("s", n).body for n in (1, 2, 3)] == provider.bodies
    assert store.verify().passed["projection"] == 3


def as_the_sdk_reads_it(model):
    """The text, the calls, and the whole response."""
    hello = [{"role": "user", "content": "hi"}]
    if model.provider == "anthropic":
        with (
            anthropic.Anthropic(base_url=model.base_url, api_key="none") as client,
            client.messages.stream(model="m", max_tokens=9, messages=hello) as stream,
        ):
            whole = stream.get_final_message()
        calls = [(b.name, b.input) for b in whole.content if b.type == "tool_use"]
        return "".join(b.text for b in whole.content if b.type == "text"), calls, whole
    with openai.OpenAI(base_url=model.base_url, api_key="none") as client:
        if model.provider == "openai-chat":
            with client.chat.completions.stream(model="m", messages=hello) as stream:
                whole = stream.get_final_completion()
            text, calls = (
                whole.choices[0].message.content,
                [c.function for c in whole.choices[0].message.tool_calls],
            )
        else:
            with client.responses.stream(model="m", input=hello, store=False) as stream:
                whole = stream.get_final_response()
            text, calls = (
                whole.output_text,
                [item for item in whole.output if item.type == "function_call"],
            )
    return text, [(call.name, json.loads(call.arguments)) for call in calls], whole


def test_the_official_sdks_read_the_same_streams_as_we_do(session, provider, model):
    provider.script = [TWO_CALLS, TWO_CALLS]
    text, calls, whole = as_the_sdk_reads_it(model)
    Agent(model, tools=[]).run_sync(session, "hi")
    unstreamed = read_reply(whole.model_dump_json(warnings=False), model.provider)
    for ours in (logged(session, "assistant/message")[0], unstreamed):
        assert (ours.text, [(c.name, json.loads(c.arguments)) for c in ours.calls]) == (text, calls)


def test_reasoning_goes_back_unchanged_after_a_restart_until_a_break(store, provider, model):
    marks = {
        "openai-chat": b'"reasoning_content"',
        "openai-responses": b'"encrypted_content"',
        "anthropic": b'"redacted_thinking"',
    }
    provider.otherwise = Say("ok", thinking="hmm")
    for turn in range(3):
        Agent(model, tools=[]).run_sync(store.session("s"), "go")
        assert provider.bodies[-1].count(marks[model.provider]) == turn
    Agent(model, tools=[nothing]).run_sync(store.session("s"), "with a new tool")
    assert (marks[model.provider] in provider.bodies[-1]) == (model.provider != "anthropic")
    model.name = "another"
    Agent(model, tools=[nothing]).run_sync(store.session("s"), "with a new model")
    assert marks[model.provider] not in provider.bodies[-1]
    assert store.verify().ok


def test_a_session_can_change_provider_between_turns(store, session, provider):
    for name in [*SDK_TYPES, "openai-chat", "anthropic", "openai-responses"]:
        provider.script = [TWO_CALLS, Say(f"By {name}.", thinking="hmm")]
        model = Model("m", provider.url_for(name), provider=name)
        Agent(model, tools=[draw, nothing]).run_sync(session, "go")
    assert provider.faults == []
    assert provider.bodies[-1].count(b"By ") == 5
    assert [store.request("s", n + 1).body for n in range(12)] == provider.bodies
    assert store.diff("s", 2, 3).cause.type == "session/settings"
    assert store.verify().ok


def test_anthropics_key_is_sent_in_its_own_header_and_not_stored(
    home, store, session, provider, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-SECRET")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-OTHER")
    Agent(Model("m", provider.url_for("anthropic"), provider="anthropic"), tools=[]).run_sync(
        session, "hi"
    )
    sent = provider.headers[0]
    assert (sent["x-api-key"], sent["authorization"]) == ("sk-SECRET", None)
    assert store.request("s", 1).headers["anthropic-version"] == sent["anthropic-version"]
    assert b"SECRET" not in everything_stored(home)


@pytest.fixture
def waits(monkeypatch):
    waits, sleep = [], trio.sleep
    monkeypatch.setattr("turnlog.runtime.loop.CANCEL_POLL_SECONDS", 999)
    monkeypatch.setattr(
        trio, "sleep", lambda s: sleep(s) if s == 999 else waits.append(s) or sleep(0)
    )
    return waits


def test_each_retry_is_a_logged_request_and_obeys_the_server(session, provider, model, waits):
    in_a_minute = email.utils.formatdate(time.time() + 60, usegmt=True)
    provider.script = [
        (529, {}, {"retry-after-ms": "1500", "retry-after": "9"}),
        (429, {}, {"retry-after": in_a_minute}),
        (400, {}, {"x-should-retry": "true", "retry-after": "2"}),
    ]
    assert Agent(model, tools=[]).run_sync(session, "go").text == "ok"
    assert (waits[0], 30 < waits[1] <= 60, waits[2]) == (1.5, True, 2)
    assert [failure.status for failure in logged(session, "request/failed")] == [529, 429, 400]
    assert provider.bodies == [provider.bodies[0]] * session.requests


@pytest.mark.parametrize(
    ("reply", "attempts"),
    [
        ((503, {}), 4),
        (None, 4),
        ([chunk(content="half")], 4),
        ((503, {}, {"x-should-retry": "false"}), 1),
        ((429, {}, {"retry-after": "3600"}), 1),
        (refusal("out of credit", 429, code="insufficient_quota"), 1),
        (refusal("bad key", 401), 1),
    ],
)
def test_retries_are_bounded(session, provider, waits, reply, attempts):
    provider.otherwise = reply
    with pytest.raises(errors.ProviderError):
        Agent(Model("m", provider.url), tools=[]).run_sync(session, "go")
    assert provider.bodies == [provider.bodies[0]] * attempts


def test_a_stream_that_breaks_off_or_only_pings_is_tried_again(session, provider, model):
    over = threading.Event()

    def breaks_off(request):
        return FORMATS[provider.paths[-1]].stream(use("nothing"), request)[:-3]

    def stalls(_):
        while not over.wait(0.02):
            yield {"type": "ping"} if model.provider == "anthropic" else ""

    provider.script, model.timeout = [breaks_off, stalls], 0.5
    assert Agent(model, tools=[nothing]).run_sync(session, "go").text == "ok"
    over.set()
    first, second, *_ = logged(session, "request/failed")
    assert ("before it was complete" in first.message, "timed out" in second.message) == (
        True,
        True,
    )
    assert logged(session, "tool/call") == []

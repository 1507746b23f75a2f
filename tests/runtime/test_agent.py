import json
import threading
from typing import Annotated, Literal

import msgspec
import pytest
import trio

from tests.provider import calls, chunk, says
from tests.samples import everything_stored, picture
from turnlog import Agent, FileBlock, Model, Store, Tool, ToolContext, ToolError, errors


@pytest.fixture
def agent(provider):
    return lambda *tools, **options: Agent(
        Model("m", provider.url, retries=0), tools=tools, **options
    )


def kinds(session):
    return [entry.type for entry in session.transcript()]


def results(provider):
    return {m["tool_call_id"]: m["content"] for m in provider.messages if m["role"] == "tool"}


def test_nothing_is_sent_or_run_before_it_is_logged(home, agent, provider, session):
    seen = []

    def last_logged():
        with Store(home) as other:
            seen.append(kinds(other.session("s"))[-1])

    def probe() -> None:
        last_logged()

    provider.script = [lambda _: last_logged() or calls(("probe", {})), says("All done.")]
    heard = []
    reply = agent(probe).run_sync(session, "go", listener=heard.append)
    assert seen == ["request/sent", "tool/call"]
    assert (reply.text, reply.usage.input) == ("All done.", 7)
    assert [item for item in heard if isinstance(item, str)] == ["All", " do", "ne."]


def test_tools_run_in_parallel(agent, provider, session):
    meeting = threading.Barrier(3, timeout=20)

    def meet(n: int) -> int:
        meeting.wait()
        return n

    provider.script = [calls(*[("meet", {"n": n}) for n in range(3)])]
    agent(meet).run_sync(session, "go")
    assert results(provider) == {"call_0": "0", "call_1": "1", "call_2": "2"}


class Place(msgspec.Struct):
    city: str


def test_a_typed_function_describes_itself():
    def weather(
        context: ToolContext,
        place: Place,
        days: Annotated[int, msgspec.Meta(description="How far ahead.")] = 1,
        unit: Literal["C", "F"] = "C",
    ):
        """The forecast."""

    spec = Tool(weather).spec
    assert (spec.name, spec.description) == ("weather", "The forecast.")
    assert spec.parameters["required"] == ["place"]
    assert list(spec.parameters["properties"]) == ["place", "days", "unit"]
    assert spec.parameters["properties"]["days"]["description"] == "How far ahead."
    assert spec.parameters["$defs"]["Place"]["required"] == ["city"]
    with pytest.raises(errors.InvalidArgumentError, match="'x' needs a type annotation"):
        Tool(lambda x: x, "untyped")


def test_every_kind_of_tool_failure_is_a_result_that_the_model_sees(agent, provider, session):
    async def divide(by: int) -> float:
        if by < 0:
            raise ToolError("stay positive")
        return 1 / by

    def forge() -> FileBlock:
        return FileBlock("x", 1, "sha256:" + "0" * 64)

    wanted = [{"by": 0}, {"by": -1}, {"by": "many"}, '{"by": ', {"by": "2"}]
    provider.script = [calls(*[("divide", a) for a in wanted], ("absent", {}), ("forge", {}))]
    agent(divide, forge).run_sync(session, "go")
    expected = ["ZeroDivision", "stay positive", "`int`", "truncated", "0.5", "no tool", "refused"]
    for index, part in enumerate(expected):
        assert part in results(provider)[f"call_{index}"]


def test_a_tool_can_return_files_and_images(agent, provider, session):
    def draw(context: ToolContext) -> list:
        return ["Here.", context.session.attach(picture(), "plot.png")]

    provider.script = [calls(("draw", {}))]
    agent(draw).run_sync(session, "go")
    assert provider.messages[-1]["content"][-1]["type"] == "image_url"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((429, {"error": {"message": "slow down"}}), "HTTP 429: slow down"),
        ((502, "bad gateway"), "HTTP 502"),
        ((200, {"error": {"message": "late error"}}), "late error"),
        ((200, {"unrelated": 1}), "before it was complete"),
        ([chunk(content="par"), {"error": "overloaded"}], "overloaded"),
        ([chunk(content="par"), "[DONE]"], "before it was complete"),
        ([chunk(content="par"), "<html>"], "not in the Chat Completions format"),
        ([chunk(content=7)], "not in the Chat Completions format"),
        (None, "broke"),
    ],
)
def test_after_a_provider_fault_the_next_message_works(
    store, agent, provider, session, reply, cause
):
    provider.script = [reply]
    with pytest.raises(errors.ProviderError, match=cause):
        agent().run_sync(session, "one")
    assert kinds(session)[-2:] == ["request/failed", "turn/end"]
    assert agent().run_sync(session, "two").text == "ok"
    assert [m["content"] for m in provider.messages] == ["one", "two"]
    assert [store.request("s", n).body for n in (1, 2)] == provider.bodies
    assert store.verify().ok


def test_calls_in_a_reply_cut_by_the_token_limit_do_not_run(agent, provider, session):
    provider.script = [[*calls(("absent", {}))[:2], chunk("length")]]
    assert agent().run_sync(session, "go").finish == "length"
    assert "tool/call" not in kinds(session)
    assert agent().run_sync(session, "again").text == "ok"


def test_a_model_that_never_stops_calling_is_stopped(agent, provider, session):
    provider.script = [calls(("absent", {}))] * 3
    with pytest.raises(errors.StepLimitError):
        agent(max_steps=3).run_sync(session, "go")
    assert agent().run_sync(session, "again").text == "ok"


async def test_a_cancel_keeps_what_finished(agent, provider, session):
    async def wait(forever: bool) -> str:
        if forever:
            await trio.sleep_forever()
        return "finished"

    def cancel_at_a_result(heard):
        if getattr(heard, "type", "") == "tool/result":
            scope.cancel()

    provider.script = [calls(("wait", {"forever": True}), ("wait", {"forever": False}))]
    with trio.CancelScope() as scope:
        await agent(wait).run(session, "go", listener=cancel_at_a_result)
    assert scope.cancelled_caught
    assert list(session.transcript())[-1].event.ending == "cancelled"
    await agent(wait).run(session, "again")
    assert results(provider)["call_1"] == "finished"
    assert "Interrupted" in results(provider)["call_0"]


def test_credentials_are_sent_and_never_stored(home, provider, session, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-SECRET-1")
    provider.script = [(401, {"error": {"message": "bad key sk-SECRET-1 or SECRET-2"}})]
    with pytest.raises(errors.ProviderError, match=r"bad key \[hidden\] or \[hidden\]"):
        Agent(Model("m", provider.url + "?key=SECRET-2&api-version=1")).run_sync(session, "hi")
    Agent(Model("m", provider.url.replace("//", "//me:SECRET-3@"))).run_sync(session, "hi")
    session.configure(base_url="http://me:SECRET-4@host/v1?token=SECRET-5")

    assert provider.headers[0]["authorization"] == "Bearer sk-SECRET-1"
    assert provider.paths[0] == "/v1/chat/completions?key=SECRET-2&api-version=1"
    assert b"SECRET" not in everything_stored(home)


def test_unknown_reply_fields_come_back_after_a_restart(store, agent, provider, session):
    details = [{"index": 0, "type": "reasoning.text", "text": "a", "signature": None}]
    more = [{"index": 0, "type": "reasoning.text", "text": "b", "signature": "sig"}]
    call = {"id": "x", "function": {"name": "f"}, "extra_content": {"google": {"sig": "g"}}}
    provider.script = [
        [
            chunk(reasoning_content="thin", reasoning_details=details, refusal=None),
            chunk(reasoning_content="king", reasoning_details=more, content="\ud83d"),
            chunk("tool_calls", content="\ude00", tool_calls=[call]),
        ]
    ]
    agent().run_sync(session, "go")
    reply = json.loads(store.session("s").next_request().body)["messages"][1]
    assert (reply["content"], reply["reasoning_content"]) == ("😀", "thinking")
    assert reply["reasoning_details"] == [{**more[0], "text": "ab"}]
    assert reply["tool_calls"][0]["extra_content"] == call["extra_content"]


def test_servers_that_omit_ids_and_indexes_or_do_not_stream_still_work(agent, provider, session):
    def echo(text: str) -> str:
        return text

    wanted = [{"function": {"name": "echo", "arguments": {"text": text}}} for text in "ab"]
    provider.script = [
        (200, {"choices": [{"message": {"content": None, "tool_calls": wanted}}]}),
        (200, {"choices": [{"message": {"content": "whole"}, "finish_reason": "stop"}]}),
    ]
    assert agent(echo).run_sync(session, "go").text == "whole"
    assert sorted(results(provider).values()) == ["a", "b"]

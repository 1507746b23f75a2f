import asyncio
from contextlib import closing

import pytest
from agents import OpenAIChatCompletionsModel, OpenAIResponsesModel, SQLiteSession

from tests.formats import Say
from tests.integrations.sdks import KEY, requests, talk, transport
from tests.integrations.support_desk import converse, script
from tests.samples import traces
from turnlog.integrations.http import ReplayTransport
from turnlog.integrations.openai_agents import TurnlogSession

QUESTIONS = "What do I owe?", "Thanks."


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", [OpenAIResponsesModel, OpenAIChatCompletionsModel])
def test_a_run_with_a_tool_and_a_handoff_plays_back_offline(store, server, tmp_path, kind, stream):
    def results(through, origin, session):
        runs = [converse(through(), origin, session, q, stream, kind=kind) for q in QUESTIONS]
        items = asyncio.run(session.get_items())
        return [(run.last_agent.name, run.final_output) for run in runs], ascii(items)

    server.script = [*script(), Say("Goodbye.")]
    live = results(lambda: transport("asyncio", store), server.origin, TurnlogSession(store, "s"))
    assert live[0] == [("billing", "You owe 42."), ("triage", "Goodbye.")]

    store.export("s", bundle := tmp_path / "run.turnlog")
    with closing(SQLiteSession("s")) as peer:
        for replay, session in [
            (ReplayTransport(store, "s"), TurnlogSession(store, "again")),
            (ReplayTransport(bundle), peer),
        ]:
            assert results(lambda r=replay: r, "http://127.0.0.1:1", session) == live
            assert replay.unused == []

    assert requests(store) == server.bodies
    assert store.verify().failures == []
    assert traces(store.home, KEY.encode()) == []
    said = [
        "user: What do I owe?",
        "assistant: transfer_to_billing({})",
        'tool: {"assistant": "billing"}',
        'assistant: balance({"account": "A-1"})',
        "tool: 42",
        "assistant: You owe 42.",
        "user: Thanks.",
        "assistant: Goodbye.",
    ]
    assert talk(store, types=["items/added"]) == said
    assert [
        line for line in talk(store) if not line.startswith(("model", "system", "tools"))
    ] == said
    assert store.diff("s", 1, 2).cause.reason == "the program changed the tools"

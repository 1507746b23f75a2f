import json

import pytest

from tests.formats import Say, use
from tests.samples import logged, picture
from turnlog import Agent, Answer, Command, Model, Receipt, Tool, ToolContext, errors

acted = []


def write() -> str:
    acted.append("write")
    return "written"


def look(context: ToolContext) -> str:
    return context.permissions


@pytest.fixture
def agent(provider):
    acted.clear()
    review = Command(
        "review", lambda call: Answer("On it.", (call.message(f"Review {call.text}"),)), "", True
    )
    tools = [write, Tool(look, read_only=True)]
    return Agent(
        Model("m", provider.url), tools=tools, commands=[review], permissions="workspace-write"
    )


@pytest.mark.parametrize(
    "line",
    [
        "/model other",
        "/compact",
        "/plan off",
        "/goal pause",
        "/goal resume",
        "/goal clear",
        "/goal",
        "/nope",
    ],
)
def test_a_refusal_changes_nothing_and_uses_up_no_receipt(session, agent, line):
    agent.run_sync(session, "hello")
    agent.command(session, "/goal something")
    receipt = session.stage(b"words", "a.txt")
    version = session.version
    with pytest.raises(errors.CommandRefusedError):
        agent.command(session, line, [receipt])
    assert session.version == version
    session.say("still good", [receipt])


def test_receipts_and_image_limits_are_checked_before_the_handler(store, session, provider):
    agent = Agent(
        Model("m", provider.url), commands=[Command("x", lambda _: pytest.fail("it ran"), "", True)]
    )
    with pytest.raises(errors.FileNotStagedError):
        agent.command(session, "/x", [Receipt("unknown")])
    with pytest.raises(errors.ImageError):
        agent.command(session, "/x", [store.attach(picture())] * 21)


def test_a_users_command_takes_the_whole_envelope(session, provider, agent):
    receipt = session.stage(b"staged words", "a.txt")
    assert agent.command(session, "/review this\nfile", [receipt]) == "On it."
    agent.resume_sync(session)
    assert provider.messages[0]["content"].startswith("Review this\nfile")
    assert b"staged words" in provider.bodies[0]
    session.say("a receipt that only a command cited is still valid", [receipt])


def test_plan_mode_refuses_changes_and_keeps_the_prefix(store, session, provider, agent):
    both = Say(calls=[("write", {}), ("look", {})])
    agent.run_sync(session, "hello")
    agent.command(session, "/plan fix the bug", [store.attach(b"the report", "a.txt")])
    provider.script = [both]
    agent.resume_sync(store.session("s"))
    assert [
        b in provider.bodies[1] for b in (b"fix the bug", b"the report", b"Plan mode is on")
    ] == [True] * 3
    refused, seen = (result.text for result in logged(session, "tool/result"))
    assert ("plan mode" in refused, seen, acted) == (True, "read-only", [])

    agent.command(session, "/plan off")
    assert agent.resume_sync(session) is None
    provider.script = [both]
    agent.run_sync(session, "do it")
    assert (b"Plan mode is off" in provider.bodies[-1], acted) == (True, ["write"])
    assert {store.diff("s", n, n + 1).relation for n in range(1, session.requests)} == {"extends"}


def test_plan_mode_is_told_again_after_compaction(session, provider, agent):
    agent.command(session, "/plan")
    agent.run_sync(session, "hello")
    agent.command(session, "/compact the bug")
    agent.resume_sync(session)
    assert b"attention to: the bug" in provider.bodies[-1]
    agent.run_sync(session, "again")
    assert (provider.bodies[-1].count(b"Plan mode is on"), b"hello" in provider.bodies[-1]) == (
        1,
        False,
    )


@pytest.mark.parametrize("report", ["done", "blocked"])
def test_a_goal_goes_on_until_the_model_reports(store, session, provider, agent, report):
    provider.script = [
        Say("Working."),
        Say("Not [goal: done] yet."),
        Say(f"There. [goal: {report}]"),
    ]
    agent.command(session, "/goal sort the data", [store.attach(b"the data", "a.txt")])
    agent.resume_sync(store.session("s"))
    assert (len(provider.bodies), provider.bodies[-1].count(b"the data\\n[End")) == (3, 1)
    assert (
        agent.command(session, "/goal") == f"The goal is {report}, at round 2 of 10: sort the data"
    )


def test_a_goals_rounds_are_bounded_and_it_can_be_paused_resumed_and_cleared(
    store, session, provider, agent
):
    agent.command(session, "/goal never done")
    agent.resume_sync(session)
    assert (session.requests, "paused" in agent.command(session, "/goal")) == (11, True)

    agent.command(session, "/goal resume")
    provider.script = [
        Say("a"),
        lambda _: agent.command(store.session("s"), "/goal pause") and Say("b"),
    ]
    agent.resume_sync(session)
    assert session.requests == 13
    assert agent.command(session, "/goal edit something else") == "The goal is changed."
    agent.command(session, "/goal clear")
    agent.resume_sync(session)
    assert (session.requests, "no goal" in agent.command(session, "/goal")) == (13, True)


def test_the_chosen_model_outlasts_a_restart(home, store, session, provider, agent):
    (home / "config.toml").write_text(
        '[endpoints.claude]\nprovider = "anthropic"\nmodel = "c"\n'
        f'base_url = "{provider.url_for("anthropic")}"'
    )
    for choice, name, path in (
        ("llama3:8b", "llama3:8b", "chat"),
        ("claude", "c", "messages"),
        ("d", "d", "messages"),
    ):
        agent.command(session, f"/model {choice}")
        provider.script = [use("look")]
        agent.run_sync(store.session("s"), "hello")
        assert (json.loads(provider.bodies[-1])["model"], path in provider.paths[-1]) == (
            name,
            True,
        )
        assert f"The model is {name}," in agent.command(session, "/model")
    fresh = store.session("fresh")
    assert provider.url in agent.command(fresh, "/model openai-responses:r")
    with pytest.raises(errors.CommandRefusedError, match="ANTHROPIC_API_KEY"):
        agent.command(fresh, "/model anthropic:c")
    assert provider.faults == []


def test_the_old_goals_report_does_not_complete_the_new_one(store, session, provider, agent):
    provider.script = [
        lambda _: agent.command(store.session("s"), "/goal B") and Say("[goal: done]"),
        Say("on it"),
        Say("[goal: done]"),
    ]
    agent.command(session, "/goal A")
    agent.resume_sync(session)
    assert agent.command(session, "/goal") == "The goal is done, at round 1 of 10: B"

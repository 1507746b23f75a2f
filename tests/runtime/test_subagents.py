import pytest
import trio

from tests.formats import Say, use
from tests.samples import logged
from turnlog import Agent, Model, Tool, UserMessage, errors, read, subagent


def results(session):
    return [result.text for result in logged(session, "tool/result")]


def test_a_fresh_child_sees_only_the_files_passed_to_it_and_can_be_continued(
    store, session, provider, model
):
    other = store.session("other")
    other.say("", [store.attach(b"foreign words", "c.txt")])
    session.say(
        "private chat",
        [store.attach(b"passed words", "a.txt"), store.attach(b"kept words", "b.txt")],
    )
    (passed, kept), [foreign] = session.files(), other.files()
    provider.script = [
        use("subagent", task="read them", files=[passed, foreign]),
        Say(calls=[("read", {"path": path}) for path in (passed, kept, foreign)]),
        Say("child's answer"),
        use("subagent", task="one more thing", child="s.1"),
        Say("second answer"),
    ]
    Agent(model, tools=[read, subagent], policy="handle").run_sync(session, "delegate")

    child = store.session("s.1", create=False)
    assert b"private chat" not in provider.bodies[1]
    assert f"{foreign}', but you cannot see it".encode() in provider.bodies[1]
    assert sorted(text[:12] for text in results(child)) == [
        "Error: 'atta",
        "Error: 'atta",
        "passed words",
    ]
    assert [text.splitlines()[1] for text in results(session)] == [
        "child's answer",
        "second answer",
    ]
    assert b"child's answer" in provider.bodies[4]
    assert store.sessions()[-1].child_of == "s"
    assert store.verify().ok

    block = store.attach(b"x", "x.txt")
    for submit in (
        child.say,
        child.inbox.submit,
        lambda _, b: child.append(UserMessage.of(*b)),
        lambda _, b: child.stage(*b),
    ):
        with pytest.raises(errors.AttachmentError, match="subagent"):
            submit("here", [block])


def test_a_child_can_inherit_the_history(store, session, provider, model):
    provider.script = [
        Say("noted", thinking="hmm"),
        use("subagent", task="go on", inherit=True),
        use("read", path="a.txt"),
    ]
    agent = Agent(model, tools=[read, subagent])
    agent.run_sync(session, "remember this", [store.attach(b"the words", "a.txt")])
    agent.run_sync(session, "delegate")
    assert provider.bodies[2].startswith(provider.bodies[1][:-2])
    assert results(store.session("s.1")) == ["the words"]
    assert store.verify().ok


def test_depth_and_number_are_bounded(store, session, provider):
    agent = Agent(Model("m", provider.url), tools=[subagent])
    provider.script = [use("subagent", task="deeper")] * 3
    agent.run_sync(session, "go")
    assert "2 deep" in results(store.session("s.1.1", create=False))[0]
    provider.script = [
        Say(calls=[("subagent", {"task": "t"})] * 33 + [("subagent", {"task": "t", "child": "s"})])
    ]
    agent.run_sync(session, "go")
    assert sum(text.startswith("Error") for text in results(session)) == 3
    assert len(store.sessions()) == 34


def test_a_cancel_reaches_children(store, session, provider):
    async def wait() -> str:
        store.session("s").inbox.cancel()
        await trio.sleep_forever()

    provider.script = [use("subagent", task="wait"), use("wait")]
    with pytest.raises(errors.TurnCancelledError):
        Agent(Model("m", provider.url), tools=[subagent, wait]).run_sync(session, "go")
    for name in ("s", "s.1"):
        assert [end.ending for end in logged(store.session(name), "turn/end")] == ["cancelled"]


def test_a_child_gets_around_neither_plan_mode_nor_approval(store, session, provider):
    def act() -> str:
        pytest.fail("it ran")

    tools = [subagent, act, Tool(act, "guarded", read_only=True, needs_approval=True)]
    agent = Agent(Model("m", provider.url), tools=tools)
    agent.command(session, "/plan")
    provider.script = [use("subagent", task="act"), Say(calls=[("act", {}), ("guarded", {})])]
    agent.run_sync(session, "go")
    assert [result.outcome for result in logged(store.session("s.1"), "tool/result")] == [
        "error",
        "denied",
    ]


def test_plan_mode_and_withdrawal_reach_a_child_that_has_started(store, session, provider):
    def act() -> str:
        pytest.fail("it ran")

    agent = Agent(Model("m", provider.url), tools=[subagent, act, read], policy="handle")
    provider.script = [
        use("subagent", task="t", files=["a.txt"]),
        lambda _: agent.command(store.session("s"), "/plan") and use("act"),
    ]
    agent.run_sync(session, "go", [store.attach(b"the words", "a.txt")])
    session.withdraw(["a.txt"])
    provider.script = [use("subagent", task="t", child="s.1"), use("read", path="a.txt")]
    agent.run_sync(session, "again")
    assert [result.outcome for result in logged(store.session("s.1"), "tool/result")] == [
        "error",
        "error",
    ]

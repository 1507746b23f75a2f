import json
import threading

import pytest
import trio

from tests.formats import Say, refusal, use
from tests.provider import chunk
from tests.samples import logged, picture
from turnlog import Agent, Model, errors
from turnlog.session.ownership import Ownership


@pytest.fixture
def agent(provider):
    return lambda *tools: Agent(Model("m", provider.url), tools=tools)


def said(provider):
    return [m["content"] for m in provider.messages if m["role"] == "user"]


def test_steers_join_the_turn_and_the_rest_wait_in_order(store, session, provider, agent):
    def meanwhile() -> str:
        inbox = store.session("s").inbox
        ids = [inbox.submit(text) for text in ("queued 1", "removed", "made a steer", "queued 2")]
        inbox.submit("follow-up", mode="follow_up")
        inbox.submit("steer", mode="steer")
        inbox.remove(ids[1])
        inbox.steer(ids[2])
        return json.dumps([waiting.text for waiting in inbox.waiting()])

    provider.script = [use("meanwhile")]
    agent(meanwhile).run_sync(session, "first")
    order = ["made a steer", "steer", "follow-up", "queued 1", "queued 2"]
    assert (said(provider), json.loads(provider.messages[2]["content"])) == (
        ["first", *order],
        order,
    )
    assert (session.requests, len(logged(session, "turn/end"))) == (5, 4)
    with pytest.raises(errors.NotWaitingError):
        session.inbox.remove(logged(session, "inbox/added")[0].id)
    assert store.verify().ok


@pytest.mark.parametrize("mode", ["queue", "follow_up", "steer"])
def test_every_mode_admits_text_images_and_receipts_in_order(store, session, provider, agent, mode):
    attach = [session.stage(b"staged words", "a.txt"), store.attach(picture(), "b.png")]
    for _ in range(2):
        assert store.session("s").inbox.submit("look", attach, mode=mode, id="mine") == "mine"
    with pytest.raises(errors.FileNotStagedError):
        session.inbox.submit("again", attach, mode=mode)
    with pytest.raises(errors.KeyReusedError):
        session.inbox.submit("different", id="mine")
    agent().resume_sync(store.session("s"))
    [parts] = said(provider)
    assert [parts[0]["text"], "staged words" in parts[1]["text"], parts[3]["type"]] == [
        "look",
        True,
        "image_url",
    ]
    assert agent().run_sync(session, "look", attach, id="mine").text == "ok"
    assert len(provider.bodies) == 1


def test_a_message_takes_its_place_behind_what_a_crash_left_waiting(session, provider, agent):
    session.inbox.submit("earlier")
    for _ in range(2):
        agent().run_sync(session, "later", id="once")
    assert (said(provider), len(provider.bodies)) == (["earlier", "later"], 2)


@pytest.mark.parametrize("done", [0, 1, 2])
def test_a_cancel_stops_the_tools_and_keeps_what_finished(store, session, provider, model, done):
    async def work(n: int) -> str:
        if n == 2:
            while len(logged(store.session("s"), "tool/result")) < done:
                await trio.sleep(0.01)
            assert store.session("s").inbox.cancel()
        return "finished" if n < done else await trio.sleep_forever()

    provider.script = [Say(calls=[("work", {"n": n}) for n in range(3)])]
    agent = Agent(model, tools=[work])
    with pytest.raises(errors.TurnCancelledError):
        agent.run_sync(session, "go")
    outcomes = [result.outcome for result in logged(session, "tool/result")]
    assert outcomes == ["ok"] * done + ["interrupted"] * (3 - done)
    assert not session.inbox.cancel()
    assert agent.run_sync(session, "again").text == "ok"


async def test_a_result_that_arrives_with_the_cancel_is_kept(session, provider, agent):
    async def work() -> str:
        scope.cancel()
        return "finished"

    provider.script = [Say(calls=[("work", {})])]
    with trio.CancelScope() as scope:
        await Agent(agent().model, tools=[work]).run(session, "go")
    assert [(r.outcome, r.text) for r in logged(session, "tool/result")] == [("ok", "finished")]
    assert [end.ending for end in logged(session, "turn/end")] == ["cancelled"]


def test_a_message_sent_during_a_cancel_starts_the_next_turn(store, session, provider, agent):
    over = threading.Event()

    def stalls(_):
        yield chunk(content="half")
        over.wait(30)

    def cancel_and_send(heard):
        if heard == "half":
            store.session("s").inbox.cancel()
            store.session("s").inbox.submit("next", mode="steer")

    provider.script = [stalls]
    with pytest.raises(errors.TurnCancelledError):
        agent().run_sync(session, "go", listener=cancel_and_send)
    over.set()
    assert [message["content"] for message in provider.messages] == ["go", "half", "next"]
    assert [end.ending for end in logged(session, "turn/end")] == ["cancelled", "done"]


def test_a_message_sent_as_the_owner_leaves_is_not_lost(
    store, session, provider, agent, monkeypatch
):
    release, late = Ownership.close, ["at the last moment"]

    def sends_first(self, **how):
        while late:
            store.session("s").inbox.submit(late.pop())
        release(self, **how)

    monkeypatch.setattr(Ownership, "close", sends_first)
    agent().run_sync(session, "go")
    assert said(provider) == ["go", "at the last moment"]


def test_a_cancel_with_no_owner_closes_the_turn_and_spares_the_next(session, provider, agent):
    session.say("never answered")
    assert session.inbox.cancel()
    assert agent().run_sync(session, "next").text == "ok"
    assert [end.ending for end in logged(session, "turn/end")] == ["cancelled", "done"]


def test_a_retry_asks_again_after_a_failure_and_then_gives_its_own_reply(session, provider, agent):
    provider.script = [Say("to first"), refusal("bad key", 401), Say("to second"), Say("to third")]
    agent().run_sync(session, "first")
    with pytest.raises(errors.ProviderError):
        agent().run_sync(session, "second", id="x")
    assert agent().run_sync(session, "second", id="x").text == "to second"
    agent().run_sync(session, "third")
    assert agent().run_sync(session, "second", id="x").text == "to second"
    assert (said(provider), len(provider.bodies)) == (["first", "second", "third"], 4)


def test_a_later_messages_failure_is_not_the_callers(store, session, provider, agent):
    provider.script = [
        lambda _: store.session("s").inbox.submit("later") and Say("mine"),
        refusal("no", 401),
    ]
    assert agent().run_sync(session, "go").text == "mine"
    assert [end.ending for end in logged(session, "turn/end")] == ["done", "failed"]

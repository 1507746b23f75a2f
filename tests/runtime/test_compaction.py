import json
import random
import tracemalloc

import pytest

from tests.formats import FORMATS, Say, refusal, use
from tests.provider import chunk
from tests.samples import logged, picture
from turnlog import (
    Agent,
    AssistantMessage,
    Model,
    ScriptedModel,
    Store,
    ToolCall,
    ToolContext,
    ToolResult,
    UserMessage,
    errors,
    read,
)
from turnlog.sessions import records


def is_summary(request):
    return "You summarise a conversation" in json.dumps(request)


def long(size: int = 600) -> str:
    return "result " * (size // 7)


def test_the_context_is_compacted_before_it_fills(home, store, session, provider, model):
    def reply(request):
        last = json.dumps((request.get("messages") or request["input"])[-1])
        return (
            Say("THE SUMMARY")
            if is_summary(request)
            else use("long")
            if "question" in last
            else Say("an answer " * 60, thinking="hmm")
        )

    (home / "config.toml").write_text("context_tokens = 3000")
    provider.otherwise = reply
    agent = Agent(model, tools=[read, long])
    agent.run_sync(
        session,
        "keep this",
        [store.attach(b"the file's words", "a.txt"), store.attach(picture(), "b.png")],
    )
    for number in range(25):
        agent.run_sync(store.session("s"), f"question {number}")

    assert len(logged(session, "context/compacted")) >= 2
    assert max(map(len, provider.bodies)) < 3000 * 3 * 2
    assert [
        text in provider.bodies[-1] for text in (b"THE SUMMARY", b"question 0", b"file's words")
    ] == [True, False, False]
    assert [reading.reader for reading in session.readings()] == ["handle", "handle"]
    assert all(path.encode() in provider.bodies[-1] for path in session.files())
    assert len(logged(session, "user/message")) == 26
    assert [store.request("s", n + 1).body for n in range(session.requests)] == provider.bodies
    assert store.verify().passed["projection"] == session.requests


@pytest.mark.parametrize("summariser", [Say("THE SUMMARY"), refusal("I will not"), Say("")])
def test_an_overflow_is_compacted_away_whatever_the_profile_says(
    store, session, provider, model, summariser
):
    def small(request):
        if len(json.dumps(request)) > 4000:
            return refusal("prompt is too long: 5000 tokens > 1000 maximum")
        return summariser if is_summary(request) else Say("ok", thinking="hmm")

    provider.otherwise = small
    agent = Agent(model, tools=[long])
    for number in range(8):
        agent.run_sync(session, f"question {number} " + long())
    provider.script = [use("long", size=50_000)]
    assert agent.run_sync(session, "a result that can never fit").text == "ok"
    assert (
        agent.run_sync(
            session, "a file that can never fit", [store.attach(long(9000).encode())]
        ).text
        == "ok"
    )
    before = session.requests
    with pytest.raises(errors.ProviderError, match="too long"):
        agent.run_sync(session, long(9000))
    assert session.requests - before < 8
    assert agent.run_sync(session, "the next message works").text == "ok"
    assert store.verify().ok


def test_an_outage_loses_no_detail(session, provider, model):
    agent = Agent(model, tools=[])
    agent.run_sync(session, "remember this")
    provider.script = [refusal("down", 503)] * 4
    agent.command(session, "/compact")
    with pytest.raises(errors.ProviderError):
        agent.resume_sync(session)
    agent.run_sync(session, "again")
    assert b"remember this" in provider.bodies[-1]


def test_no_cut_of_any_size_parts_a_call_from_its_result(store, session, model):
    session.configure(provider=model.provider)
    for turn in range(3):
        calls = [ToolCall(f"c{turn}{n}", "f") for n in range(turn + 1)]
        session.append(UserMessage.of("question"), AssistantMessage.of(*calls))
        session.append(*(ToolResult.of(call.id, "result") for call in calls))
    cuts = {
        session.context.cut(size, force=force) for size in range(1000) for force in (False, True)
    } - {None}
    assert len(cuts) == 6
    for cut in cuts:
        fork = store.fork("s")
        fork.context.compact(cut, "summary", "test")
        request = fork.log_request()
        assert (
            FORMATS["/v1/" + request.url.partition("/v1/")[2]].fault(json.loads(request.body))
            is None
        )


def test_images_are_stored_once_through_compactions_and_forks(home, store):
    noise = random.Random(0)
    images = [
        store.attach(picture("PNG", (n + 1, 9), color=noise.randrange(2**24))) for n in range(50)
    ]
    agent, session = Agent(ScriptedModel(lambda _: "ok"), tools=[read]), store.session("s")
    sizes = []
    for number in range(200):
        agent.run_sync(session, "look", images[number : number + 1])
        agent.command(session, "/compact")
        session = (
            store.fork(session.name)
            if number % 10 == 9 and agent.resume_sync(session) is None
            else session
        )
        sizes.append(store.log.recorder.query("SELECT SUM(LENGTH(state)) FROM events")[0][0])
    assert len(logged(session, "context/compacted")) == 200
    assert len(list(home.glob("attachments/v1/file-objects/*/*"))) == 50
    assert sizes[199] - sizes[149] < 1.1 * (sizes[99] - sizes[49])


def test_resuming_a_compacted_session_loads_only_its_window(home, monkeypatch):
    with Store(home) as store:
        session = store.session("s")
        session.configure(model="m")
        for _ in range(20):
            session.append(*[UserMessage.of(long()), AssistantMessage.of(long())] * 500)
            session.context.compact(session.context.cut(2000), "summary", "test")
    read, unseal = [], records.unseal
    monkeypatch.setattr(records, "unseal", lambda *row: read.append(1) or unseal(*row))
    tracemalloc.start()
    with Store(home) as store:
        assert len(store.session("s").log_request().body) < 3000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(read) < 300, peak < 2 * 2**20) == (True, True)


UNCOUNTED = 200, {"choices": [{"message": {"content": "ok"}}]}


def test_the_inventory_does_not_outgrow_the_context(home, store, session, provider):
    (home / "config.toml").write_text("context_tokens = 8000")
    provider.otherwise = UNCOUNTED
    agent = Agent(Model("m", provider.url), tools=[read])
    for number in range(40):
        agent.run_sync(
            session,
            "keep",
            [store.attach(b"%d.%d" % (number, n), f"{number}.{n}") for n in range(5)],
        )
    assert max(map(len, provider.bodies)) < 8000 * 4
    assert b"older files are not listed" in provider.bodies[-1]
    assert len(read(ToolContext(session), "attachments").blocks[0].text.splitlines()) == 200


@pytest.mark.parametrize(
    "reply",
    [refusal("Your credit balance is too low"), [chunk("content_filter", content="The us")]],
)
def test_only_a_whole_summary_or_an_overflow_replaces_the_history(session, provider, reply):
    agent = Agent(Model("m", provider.url), tools=[])
    agent.run_sync(session, "remember this")
    provider.script = [reply]
    agent.command(session, "/compact")
    with pytest.raises(errors.ProviderError):
        agent.resume_sync(session)
    assert logged(session, "context/compacted") == []


def test_a_question_is_kept_with_the_notice_that_follows_it(home, session, provider):
    (home / "config.toml").write_text("context_tokens = 1000")
    provider.otherwise = UNCOUNTED
    agent = Agent(Model("m", provider.url), tools=[])
    agent.run_sync(session, "old " * 400)
    agent.command(session, "/plan " + "new " * 400)
    agent.resume_sync(session)
    assert [b"old old" in provider.bodies[-1], b"new new" in provider.bodies[-1]] == [False, True]

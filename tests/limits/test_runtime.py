"""Waits, steps, the inbox and budgets: at each limit, and one past it."""

import sys

import httpx2
import pytest
import trio
from trio.testing import MockClock

from tests.formats import use
from tests.samples import pdf, picture
from turnlog import (
    Agent,
    AssistantMessage,
    Model,
    ToolContext,
    ToolSpec,
    UserMessage,
    errors,
    search,
)
from turnlog.runtime import compaction
from turnlog.runtime.client import Client
from turnlog.sessions.readings import Limits

TOOLS = [ToolSpec(reader, "Reads.", {}, reader) for reader in ("search", "handle")]


def failure(session, respond):
    """That of one attempt, on a clock that skips every wait."""
    model = Model("m", "http://model.invalid", transport=httpx2.MockTransport(respond))
    session.say("go")
    attempt = Client().send, model, session.log_request(), model.new_reply(), lambda _: None
    try:
        return trio.run(*attempt, clock=MockClock(autojump_threshold=0))
    except errors.ProviderError as error:
        return error


@pytest.mark.parametrize(("seconds", "retried"), [("120", True), ("120.1", False)])
def test_the_wait_that_a_provider_may_ask_for(session, seconds, retried):
    error = failure(session, lambda _: httpx2.Response(429, headers={"retry-after": seconds}))
    assert error.passing == retried


@pytest.mark.parametrize(("seconds", "times_out"), [(599.9, False), (600.1, True)])
def test_the_silence_of_a_provider(session, seconds, times_out):
    async def respond(_):
        await trio.sleep(seconds)
        return httpx2.Response(200, json={"choices": [{"message": {"content": "ok"}}]})

    assert ("timed out" in str(failure(session, respond))) == times_out


def test_the_rounds_of_tool_calls(session, provider):
    agent = Agent(Model("m", provider.url), tools=[], max_steps=3)
    provider.script = [use("absent")] * 2
    assert agent.run_sync(session, "go").text == "ok"
    provider.script = [use("absent")] * 3
    with pytest.raises(errors.StepLimitError):
        agent.run_sync(session, "go")
    assert provider.script == []


def test_the_messages_that_wait(session):
    ids = [session.inbox.submit("more") for _ in range(1000)]
    with pytest.raises(errors.InvalidArgumentError, match="already waiting"):
        session.inbox.submit("more")
    assert session.inbox.submit("more", id=ids[-1]) == ids[-1]
    session.inbox.remove(ids[0])
    session.inbox.submit("more")
    assert len(session.inbox.waiting()) == 1000


@pytest.mark.parametrize(
    ("contents", "key", "amount"),
    [
        ([pdf("a")], "file_bytes", len(pdf("a"))),
        ([picture()], "image_bytes", len(picture())),
        ([picture(), picture(color="blue")], "request_images", 2),
        ([pdf("a"), pdf("b", "c")], "request_pages", 3),
        ([b"x" * 300], "text_tokens", 100),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_an_endpoint_takes(store, contents, key, amount):
    sent = []
    for most in (amount, amount - 1):
        session = store.session(str(most))
        session.configure(model="m", tools=TOOLS, limits=Limits(**{key: most}))
        session.say("", contents)
        session.log_request()
        sent.append(session.readings()[-1].reader in ("provider", "text"))
    assert sent == [True, False]


def test_how_full_the_context_gets(session):
    session.append(*[UserMessage.of("x" * 3000), AssistantMessage.of("ok")] * 20)
    due = []
    for share in (0.849, 0.851):
        session.configure(limits=Limits(context_tokens=round(session.context.tokens() / share)))
        due.append(compaction.before_full(session) is not None)
    assert due == [False, True]


@pytest.mark.parametrize("files", [30, 31])
def test_the_files_that_are_listed_after_a_compaction(store, session, files):
    session.configure(tools=TOOLS)
    session.say("", [store.attach(b"words", f"{n}.txt") for n in range(files)])
    session.log_request()
    session.append(AssistantMessage.of("ok"))
    session.context.compact(session.context.cut(0, force=True), "summary", "test")
    session.say("go on")
    body = session.log_request().body
    assert [n for n in range(files) if b'"%d.txt' % n in body] == [*range(files)][-30:]
    assert (b"older files are not listed" in body) == (files > 30)


@pytest.mark.parametrize(("size", "cut"), [(1000, False), (1002, True)])
def test_the_text_that_is_searched(store, session, monkeypatch, size, cut):
    monkeypatch.setattr(sys.modules[search.__module__], "MAX_TEXT_BYTES", 1000)
    session.say("", [store.attach(b"turbine".ljust(size, b"."), "a.txt")])
    found = search(ToolContext(session), "turbine").blocks[0].text
    assert ('1. "a.txt"' in found, "Only the first" in found) == (True, cut)

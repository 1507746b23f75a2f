import time
from uuid import uuid4

import msgspec
import pytest

from tests.samples import ODD_TEXT, sql
from turnlog import (
    AssistantMessage,
    FileBlock,
    RequestFailed,
    Settings,
    Store,
    TextBlock,
    ToolCall,
    ToolResult,
    ToolSpec,
    ToolStarted,
    TurnEnded,
    UserMessage,
    errors,
)
from turnlog.sessions.events import RequestSent, SessionClaimed, SessionStarted

CALLS = AssistantMessage.of(ToolCall("a", "f"), ToolCall("b", "f"))


def texts(session):
    return [message.text for message in session.view()]


@pytest.mark.parametrize(
    "event",
    [
        AssistantMessage.of(ToolCall("", "f")),
        AssistantMessage.of(ToolCall("a", "")),
        AssistantMessage.of(ToolCall("a", "f", {"not": "text"})),
        AssistantMessage.of(ToolCall("a", "f"), ToolCall("a", "g")),
        AssistantMessage((), extra={"x": msgspec.Raw(b"{broken")}),
        AssistantMessage((), extra={"x": msgspec.Raw(b'"\xff"')}),
        AssistantMessage((), finish="whenever"),
        UserMessage(()),
        UserMessage("not blocks"),
        UserMessage.of(ToolCall("a", "f")),
        UserMessage((TextBlock(object()),)),
        UserMessage((TextBlock("x"),), sources=(99,)),
        UserMessage.of(FileBlock("x", 1, "sha256:../../log.sqlite3")),
        ToolResult.of("nobody-asked", "x"),
        ToolStarted("nobody-asked"),
        RequestFailed("nothing was sent"),
        Settings("m", "http://h", tools=(ToolSpec("has space", "", {}),)),
        Settings("m", "http://h", tools=(ToolSpec("t", "", {}),) * 2),
        Settings("m", "http://h", options={"messages": []}),
        RequestSent("http://h", 0, "forged/1", ()),
        SessionStarted("again"),
        SessionClaimed("name", "stream"),
        {"role": "user", "content": "a dict"},
    ],
)
def test_what_could_not_be_loaded_or_sent_is_refused_whole(store, session, event):
    with pytest.raises(errors.InvalidEventError):
        session.append(UserMessage.of("first"), event)
    assert store.session("s").version == session.version == 2
    assert session.say("the next message works") == 3


@pytest.mark.parametrize(
    "event",
    [UserMessage.of("hi"), AssistantMessage.of("hi"), TurnEnded(), Settings("n", "http://h")],
)
def test_open_calls_hold_up_everything_but_their_results(session, event):
    session.append(UserMessage.of("go"), CALLS, ToolResult.of("b", "done"))
    with pytest.raises(errors.InvalidEventError, match="'a' have no result"):
        session.append(event)
    with pytest.raises(errors.InvalidEventError, match="'a' have no result"):
        session.next_request()
    session.append(ToolResult.of("a", "done"), event)


def test_a_call_starts_once_and_has_one_result(session):
    session.append(CALLS, ToolStarted("a"))
    with pytest.raises(errors.InvalidEventError, match="already started"):
        session.append(ToolStarted("a"))
    session.append(ToolResult.of("a", "done"))
    with pytest.raises(errors.InvalidEventError, match="no tool call with the id 'a'"):
        session.append(ToolResult.of("a", "again"))


def test_recovery_tells_a_tool_that_started_from_one_that_did_not(session):
    session.append(CALLS, ToolStarted("a"))
    session.recover()
    version = session.version
    session.recover()
    assert session.version == version
    assert [seen.message.outcome for seen in session.view()[1:]] == ["unknown", "interrupted"]


def test_a_request_needs_a_model_and_a_message(store):
    session = store.session("new")
    with pytest.raises(errors.InvalidEventError, match="configure"):
        session.log_request()
    session.configure(model="m")
    with pytest.raises(errors.InvalidEventError, match="no messages"):
        session.log_request()


def test_configuring_logs_only_changes_and_says_which(session):
    session.configure(model="m")
    assert session.version == 2
    session.configure(model="m", system="Be brief.")
    assert (session.version, session.settings.reason) == (3, "changed system")
    with pytest.raises(errors.InvalidArgumentError, match="temprature"):
        session.configure(temprature=1)


def test_odd_text_survives_in_messages_keys_and_names(home):
    with Store(home) as store:
        store.session(ODD_TEXT).append(UserMessage.of(ODD_TEXT), key=ODD_TEXT)
        store.session("nul")
    with Store(home) as store:
        assert [info.name for info in store.sessions()] == [ODD_TEXT, "nul"]
        session = store.session(ODD_TEXT, create=False)
        assert session.append(UserMessage.of(ODD_TEXT), key=ODD_TEXT) == 2
        assert session.append(UserMessage.of(ODD_TEXT), key="nul") == 3
        assert texts(session) == [ODD_TEXT] * 2


def test_lone_surrogates_become_replacement_characters(store):
    session = store.session("bad\udc80")
    session.append(UserMessage.of("a\ud800b \ud83d\ude00"), key="\ud800")
    assert texts(store.session("bad\ufffd", create=False)) == ["a\ufffdb 😀"]


def test_a_retry_with_the_same_key_is_logged_once(store, session):
    events = UserMessage.of("go"), CALLS
    stale = store.session("s")
    assert session.append(*events, key="k") == 4
    assert session.append(*events, key="k") == 4
    assert stale.append(*events, key="k", expected_version=2) == 4
    assert store.session("s").append(*events, key="k") == 4
    assert store.session("s").version == stale.version == 4


def test_a_key_cannot_be_reused_for_other_events(store, session):
    session.say("one", key="k")
    with pytest.raises(errors.KeyReusedError):
        session.say("two", key="k")
    assert store.session("other").say("two", key="k") == 2
    assert texts(session) == ["one"]


def test_a_stale_writer_gets_a_conflict_and_writes_nothing(store, session):
    store.session("s").say("B took over")
    with pytest.raises(errors.VersionConflictError):
        session.append(*[UserMessage.of("A woke up")] * 300)
    with pytest.raises(errors.VersionConflictError):
        session.say("A woke up")
    session.refresh()
    session.say("A caught up")
    assert texts(session) == ["B took over", "A caught up"]


@pytest.mark.parametrize("expected", [0, 1, 3, 50])
def test_an_append_names_the_version_it_expects(session, expected):
    with pytest.raises(errors.VersionConflictError, match="at version 2"):
        session.append(UserMessage.of("x"), expected_version=expected)
    assert session.append(UserMessage.of("x"), expected_version=2) == 3


def test_a_writer_ahead_of_the_log_leaves_no_gap(home, session):
    session.say("rolled back")
    sql(home, "DELETE FROM events WHERE topic = 'user/message'")
    with pytest.raises(errors.VersionConflictError):
        session.say("would be event 4 of 2")


def test_the_clock_has_no_effect_on_order(store, session, monkeypatch):
    for number, clock in enumerate([10**18, 10**18, 10**17, 0]):
        monkeypatch.setattr(time, "time_ns", lambda clock=clock: clock)
        session.say(str(number))
    assert texts(store.session("s")) == ["0", "1", "2", "3"]
    assert store.verify().ok


def test_events_carry_their_actor(home):
    actor = uuid4()
    with Store(home, actor=actor) as store:
        store.session("s").say("hi")
        assert {record.header.actor for record in store.history("s").read()} == {actor.bytes}


def test_a_closed_store_says_so(store, session):
    store.close()
    for use in (lambda: session.say("late"), store.sessions):
        with pytest.raises(errors.StorageError, match="closed"):
            use()

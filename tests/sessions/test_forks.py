import pytest

from tests.samples import sql
from turnlog import AssistantMessage, ToolCall, errors


def texts(session):
    return [message.text for message in session.view()]


def test_a_fork_inherits_a_prefix_and_copies_nothing(home, store, session):
    session.say("shared " * 1000)
    sent = session.log_request()
    session.say("only in the parent")
    [(before,)] = sql(home, "SELECT SUM(LENGTH(state)) FROM events")
    fork = store.fork("s", "f", at=4)
    fork.say("only in the fork")
    fork.log_request()
    [(after,)] = sql(home, "SELECT SUM(LENGTH(state)) FROM events")

    assert after - before < 800
    assert texts(fork) == ["shared " * 1000, "only in the fork"]
    assert texts(store.session("s"))[-1] == "only in the parent"
    assert store.request("f", 1) == sent
    assert store.diff("f", 1, 2).relation == "extends"
    assert [(i.name, i.forked_from, i.forked_at) for i in store.sessions()][1] == ("f", "s", 4)


def test_a_fork_of_a_fork_may_branch_inside_the_inherited_part(store, session):
    session.say("one")
    session.say("two")
    store.fork("s", "child").say("three")
    assert texts(store.fork("child", "all")) == ["one", "two", "three"]
    assert texts(store.fork("child", "early", at=3)) == ["one"]
    assert store.verify().ok


def test_a_fork_between_a_call_and_its_result_can_go_on(store, session):
    session.append(AssistantMessage.of(ToolCall("a", "f")))
    fork = store.fork("s")
    fork.recover()
    fork.say("next")
    assert b'"tool_call_id":"a"' in fork.next_request().body


def test_bad_forks_are_refused(store, session):
    with pytest.raises(errors.SessionExistsError):
        store.fork("s", "s")
    with pytest.raises(errors.SessionNotFoundError):
        store.fork("nobody")
    for at in (0, 3):
        with pytest.raises(errors.InvalidArgumentError, match="events 1 to 2"):
            store.fork("s", at=at)
    for name in ("", "x" * 257):
        with pytest.raises(errors.InvalidArgumentError, match="1 to 256 bytes"):
            store.fork("s", name)
    assert len(store.sessions()) == 1

import pytest

from turnlog import AssistantMessage, ToolSpec


@pytest.fixture
def asked(session):
    session.configure(system="You are careful. " * 20 + "Today is Monday.")
    session.say("one")
    session.log_request()
    return session


def test_a_retry_is_the_same(store, asked):
    size = len(asked.log_request().body)
    diff = store.diff("s", 1, 2)
    assert (diff.relation, diff.shared_bytes, diff.cause) == ("same", size, None)


def test_new_messages_extend_the_prefix(store, asked):
    version = asked.append(AssistantMessage.of("two"))
    asked.say("three")
    asked.log_request()
    diff = store.diff("s", 2, 1)
    assert (diff.earlier, diff.relation, diff.path) == (1, "extends", "messages[2]")
    assert (diff.before, diff.after) == (None, '{"role":"assistant","content":"two"}')
    assert diff.cause.version == version


@pytest.mark.parametrize(
    ("change", "path", "after"),
    [
        ({"system": "You are careful. " * 20 + "Today is Tuesday."}, "messages[0].content", "Tues"),
        ({"model": "other"}, "model", "other"),
        ({"tools": [ToolSpec("clock", "", {})]}, "tools", "clock"),
        ({"options": {"seed": 7}}, "seed", "7"),
        ({"base_url": "http://elsewhere/v1"}, "url", "elsewhere"),
    ],
)
def test_a_break_is_located_and_its_event_named(store, asked, change, path, after):
    asked.say("two")
    asked.configure(**change)
    version = asked.version
    asked.say("three")
    asked.log_request()
    diff = store.diff("s", 1, 2)
    assert (diff.relation, diff.path) == ("breaks", path)
    assert after in diff.after
    assert (diff.cause.version, diff.cause.reason) == (version, f"changed {next(iter(change))}")


def test_of_several_changes_the_one_at_the_first_difference_is_named(store, asked):
    asked.configure(system="Changed first, but it comes later in the body.")
    asked.configure(model="other")
    asked.configure(options={"seed": 1})
    asked.log_request()
    assert store.diff("s", 1, 2).cause.reason == "changed model"


@pytest.mark.parametrize("first", ["a message", "a file"])
def test_of_several_withdrawals_the_one_at_the_first_difference_is_named(store, asked, first):
    early = asked.say("two", [asked.attach(b"some notes", "notes.txt")])
    late = asked.say("three")
    asked.log_request()
    asked.withdraw(messages=[late], reason="late")
    what = {"messages": [early]} if first == "a message" else {"files": "notes.txt"}
    asked.withdraw(**what, reason="early")
    asked.say("four")
    asked.log_request()
    assert store.diff("s", 2, 3).cause.reason == "early"

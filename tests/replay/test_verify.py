import hashlib

import pytest
from msgspec.structs import replace

from tests.samples import picture, sql
from turnlog import AssistantMessage, Store, ToolResult, errors
from turnlog.projections.recipes import piece
from turnlog.replay import pieces
from turnlog.sessions import payloads, records
from turnlog.sessions.events import RequestSent

EVENT = "originator_id != 'store' AND originator_version = ?"


@pytest.fixture
def talked(store, session):
    """Event 3 is the message, 4 its readings, 5 and 8 are requests, and 10 is the last."""
    session.say("first " * 60, [store.attach(picture()), store.attach(b"\0\1\2", "a.bin")])
    for _ in range(2):
        session.log_request()
        session.append(AssistantMessage.of("an answer of some length"))
        session.say("another question")
    return session


def failures(store, session="s"):
    return [(f.check, f.session, f.event) for f in store.verify(session).failures]


def forge(store, event, *parts, **links):
    """Append with a valid hash, as a faulty writer would."""
    head = store.log.last(store.history("s").stream)
    event, payload = payloads.admit(event)
    header = records.Header(0, event.affects_request, **links)
    store.log.append([records.seal(head.stream, head, header, event, [payload, *parts])])


def test_a_clean_report_says_which_checks_ran(store, talked):
    store.fork("s")
    report = store.verify()
    assert (report.ok, report.sessions, report.skipped) == (True, 2, [])
    counts = {"object": 2, "recipe": 2, "projection": 2, "catalog": 2}
    assert report.passed == {"chain": 11, "payload": 11, "rules": 11, **counts}


def test_any_changed_byte_of_an_event_is_caught_and_located(home, store, talked):
    for version in (5, 6):
        [(state,)] = sql(home, f"SELECT state FROM events WHERE {EVENT}", version)
        original = store.history("s").record(version)
        for at in range(0, len(state), 3):
            changed = state[:at] + bytes([state[at] ^ 1]) + state[at + 1 :]
            sql(home, f"UPDATE events SET state = ? WHERE {EVENT}", changed, version)
            # A zstd frame has a few bits that do not bear on its content.
            if failures(store) or store.history("s").record(version) != original:
                assert failures(store) == [("chain", "s", version)], at
        sql(home, f"UPDATE events SET state = ? WHERE {EVENT}", state, version)


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM events",
        "UPDATE events SET state = X'00'",
        "UPDATE events SET state = 'text'",
        "UPDATE events SET topic = 'user/message'",
        "UPDATE events SET originator_version = 99",
    ],
)
def test_damage_in_the_middle_is_an_error_and_never_a_shorter_history(home, store, talked, damage):
    sql(home, f"{damage} WHERE {EVENT}", 6)
    assert failures(store) == [("chain", "s", 6)]
    for read in (lambda: store.session("s"), lambda: store.request("s", 2), talked.view):
        with pytest.raises(errors.DamageError, match="session 's', event 6: chain check failed"):
            read()


def test_a_damaged_database_page_is_located(home):
    with Store(home) as store:
        session = store.session("s")
        for number in range(300):
            session.say(f"marker {number} " + "x" * 100)
    data = bytearray((home / "log.sqlite3").read_bytes())
    page = data.index(b"marker 150 ") // 4096 * 4096
    data[page : page + 4096] = bytes(4096)
    (home / "log.sqlite3").write_bytes(data)
    with Store(home) as store:
        [(check, name, version)] = failures(store)
    assert (check, name) == ("database", "s")
    assert 135 < version <= 152


def test_a_cut_tail_shows_as_a_missing_ordinal(home, store, talked):
    store.session("later")
    sql(home, f"DELETE FROM events WHERE {EVENT}", talked.version)
    assert failures(store, None) == [("catalog", None, None)]


def test_a_changed_parent_breaks_its_forks(home, store, talked):
    store.fork("s", "f", at=6)
    sql(home, f"DELETE FROM events WHERE {EVENT}", 6)
    assert failures(store, "f") == [("chain", "f", 7)]


def test_missing_objects_are_named_with_the_event_that_refers_to_them(store, talked):
    for file in talked.files().values():
        store.objects.path(file.attachment_id).unlink()
    assert failures(store) == [("object", "s", 3), ("object", "s", 3), ("object", "s", 5)]
    with pytest.raises(errors.DamageError, match="is missing"):
        store.request("s", 1)


def test_a_recipe_that_does_not_give_its_digest_is_caught(store, talked):
    sent = RequestSent("http://h", 2, "other/1", ((0, 1),))
    forge(store, sent, hashlib.sha256(b"{}").digest(), request=3)
    assert failures(store) == [("recipe", "s", 11)]
    with pytest.raises(errors.DamageError, match="event 11: recipe"):
        store.request("s", 3)


def test_a_request_that_the_events_do_not_call_for_is_caught(store, talked):
    sent = replace(store.history("s").record(8).event, length=2, recipe=((5, 1),))
    forge(store, sent, hashlib.sha256(b"{}").digest(), piece([b"{}"], None, []), request=3)
    assert store.request("s", 3).body == b"{}"
    assert failures(store) == [("projection", "s", 11)]


def test_another_renderers_request_rebuilds_and_the_session_goes_on(store, talked):
    sent = RequestSent("http://h", 2, "other/1", ((5, 1),))
    forge(store, sent, hashlib.sha256(b"{}").digest(), piece([b"{}"], None, []), request=3)
    talked.refresh()
    assert talked.log_request() == store.request("s", 4)
    report = store.verify()
    assert (report.ok, report.passed["recipe"], report.passed["projection"]) == (True, 4, 3)
    assert "renderer" in report.skipped[0]


def test_an_event_out_of_turn_is_caught(store, talked):
    forge(store, ToolResult.of("nobody-asked", "x"))
    assert failures(store) == [("rules", "s", 11)]


def test_a_history_larger_than_memory_allows_is_reread(store, talked, monkeypatch):
    talked.configure(system="This makes every piece be hashed again.")
    sent = talked.log_request()
    monkeypatch.setattr(pieces, "_KEPT_BYTES", 10)
    assert store.request("s", 3) == sent
    assert store.verify().ok


def test_what_does_not_exist_is_named(store, talked):
    with pytest.raises(errors.SessionNotFoundError):
        store.verify("nobody")
    for number in (0, 3):
        with pytest.raises(errors.RequestNotFoundError, match="requests 1 to 2"):
            store.request("s", number)


def test_a_recipe_is_not_followed_past_its_stated_length(store, talked):
    sent = RequestSent("http://h", 10, "other/1", ((5, 1),) * 2000)
    forge(store, sent, bytes(32), piece([b"x" * 2**20], None, []), request=3)
    [failure] = store.verify("s").failures
    assert (failure.event, failure.detail) == (11, "it is longer than its stated length")
    with pytest.raises(errors.DamageError, match="longer than its stated length"):
        store.request("s", 3)


@pytest.mark.parametrize(("repeats", "fault"), [(1000, "does not rebuild"), (1001, "over 1,000")])
def test_a_recipe_is_followed_for_only_so_many_segments(store, talked, monkeypatch, repeats, fault):
    monkeypatch.setattr(pieces, "MAX_SEGMENTS", 1000)
    sent = RequestSent("http://h", 2**32, "other/1", ((5, 1),) * repeats)
    forge(store, sent, bytes(32), piece([b"x"], None, []), request=3)
    [failure] = store.verify("s").failures
    assert fault in failure.detail
    with pytest.raises(errors.DamageError, match=fault):
        store.request("s", 3)

"""What the stored format promises for erasure, for later releases, and for independent readers."""

import hashlib
import json
import shutil
import stat
from pathlib import Path

import pytest

from tests.independent_verifier import verify_home
from tests.samples import everything_stored, picture, sql
from turnlog import AssistantMessage, Store, ToolCall, ToolResult, errors
from turnlog.sessions import records
from turnlog.sessions.events import Event

GOLDEN = Path(__file__).parent.parent / "golden"


class FromTheFuture(Event, frozen=True):
    type = "future/event"


def append_unknown(store, affects_request):
    head = store.log.last(store.history("s").stream)
    header = records.Header(0, affects_request)
    store.log.append([records.seal(head.stream, head, header, FromTheFuture(), [b'{"x":1}'])])


@pytest.mark.parametrize("golden", sorted(GOLDEN.glob("format-*")), ids=lambda path: path.name)
def test_golden_stores_open_verify_and_go_on(golden, home):
    shutil.copytree(golden / "home", home)
    expected = json.loads((golden / "requests.json").read_text())
    with Store(home, create=False) as store:
        assert [info.name for info in store.sessions()] == list(expected)
        for name, digests in expected.items():
            bodies = [store.request(name, n + 1).body for n in range(len(digests))]
            assert [hashlib.sha256(body).hexdigest() for body in bodies] == digests
            session = store.session(name)
            session.recover()
            session.say("And now?")
            assert session.log_request() == store.request(name, len(digests) + 1)
        assert store.verify().failures == []


def test_the_format_page_is_enough_to_verify_a_store(home):
    shutil.copytree(GOLDEN / "format-1" / "home", home)
    expected = json.loads((GOLDEN / "format-1" / "requests.json").read_text())
    bodies = verify_home(home)
    assert {n: [hashlib.sha256(b).hexdigest() for b in bodies[n]] for n in bodies} == expected


def test_dropping_a_payload_and_its_salt_leaves_the_chain_valid(home, store, session):
    session.say("a secret")
    session.say("after it")
    before = list(store.history("s").read())
    [(state,)] = sql(home, "SELECT state FROM events WHERE originator_version = 3")
    blanked = records.without_parts(state)
    sql(home, "UPDATE events SET state = ? WHERE originator_version = 3", blanked)

    after = list(store.history("s").read())
    assert [record.hash for record in after] == [record.hash for record in before]
    [(state,)] = sql(home, "SELECT state FROM events WHERE originator_version = 3")
    assert b"secret" not in state
    assert before[2].salts[0] not in state
    report = store.verify("s")
    assert report.passed["chain"] == 4
    assert [(failure.check, failure.event) for failure in report.failures] == [("payload", 3)]


def test_no_header_holds_text_or_a_content_digest(home, store):
    session = store.session("MARKER")
    session.configure(model="MARKER", system="MARKER")
    blocks = [store.attach(b"MARKER", "MARKER.txt"), store.attach(picture(), "MARKER.png")]
    session.say("MARKER", blocks, key="MARKER")
    body = session.log_request().body
    session.append(AssistantMessage.of(ToolCall("MARKER", "MARKER")), ToolResult.of("MARKER", "x"))
    store.fork("MARKER", "MARKER fork")
    store.close()

    for stream, version, state in sql(
        home, "SELECT originator_id, originator_version, state FROM events"
    ):
        state = records.without_parts(state)
        where = "originator_id = ? AND originator_version = ?"
        sql(home, f"UPDATE events SET state = ? WHERE {where}", state, stream, version)
    sql(home, "VACUUM")
    shutil.rmtree(home / "attachments")
    left = everything_stored(home)
    for content in (b"MARKER", picture(), body):
        digest = hashlib.sha256(content)
        assert content not in left
        assert digest.digest()[:8] not in left
        assert digest.hexdigest()[:16].encode() not in left


def test_a_store_from_a_newer_release_is_refused_by_name(home, store):
    store.close()
    sql(home, "UPDATE format SET version = 2, release = '9.1.0'")
    with pytest.raises(errors.NewerFormatError, match=r"format 2, written by turnlog 9\.1\.0"):
        Store(home)


def test_an_unknown_event_stops_nothing(store, session):
    session.say("hello")
    before = session.next_request().body
    append_unknown(store, affects_request=False)
    session.refresh()
    assert session.log_request().body == before
    assert "future/event" in [entry.type for entry in session.transcript()]
    assert store.verify().skipped == []


def test_an_unknown_event_that_shapes_the_request_stops_only_the_projection(store, session):
    session.say("hello")
    sent = session.log_request()
    append_unknown(store, affects_request=True)
    with pytest.raises(errors.NewerFormatError, match="event 5 is a 'future/event'"):
        store.session("s").next_request()
    report = store.verify()
    assert (report.ok, len(report.skipped), store.sessions()[0].version) == (True, 1, 5)
    assert store.request("s", 1) == sent


def test_only_the_owner_can_read_a_home(home, store, session):
    session.say("hi", [store.attach(b"x", "x.txt")])
    store.rebuild()
    for path in [home, *home.iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_an_impossible_time_does_not_stop_the_transcript(session, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 2**62 * 1000)
    session.say("From the far future.")
    assert [entry.time.year for entry in session.transcript(2)] == [6536]

"""Holds, retention and gc."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from tests.formats import use
from tests.independent_verifier import verify_bundle
from tests.samples import picture, sql, staged, traces
from turnlog import Agent, Model, errors, subagent
from turnlog.sessions.log import now

NOW = timedelta()
YEAR = timedelta(days=365)


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock of every module that asks the time."""

    def wait(span):
        later = (now() + span // timedelta(microseconds=1)) * 1000
        monkeypatch.setattr("turnlog.sessions.log.time", SimpleNamespace(time_ns=lambda: later))

    return wait


def names(store):
    return [info.name for info in store.sessions()]


def delegate(session, provider):
    provider.script = [use("subagent", task="help")]
    Agent(Model("m", provider.url), tools=[subagent]).run_sync(session, "Go.")


def test_a_hold_blocks_every_erasure_that_would_touch_it_until_released(
    home, store, session, provider
):
    version = session.say("shared with the fork")
    delegate(store.fork("s", "f"), provider)
    store.hold("f", by="counsel", reason="case 12")
    before = sql(home, "SELECT * FROM events")
    for name, messages in (("f", None), ("f.1", None), ("s", None), ("s", [version])):
        with pytest.raises(errors.HeldError, match=r"'f' has been held by counsel .*case 12"):
            store.erase(name, messages=messages)
    assert sql(home, "SELECT * FROM events") == before
    store.erase("s", messages=[session.say("the parent's own")])

    store.release("f")
    with pytest.raises(errors.InvalidArgumentError, match="is not held"):
        store.release("f")
    store.erase("s")
    logged = sql(home, "SELECT topic FROM events WHERE topic IN ('audit/held', 'audit/released')")
    assert (len(logged), names(store), store.verify().ok) == (2, [], True)


def test_retention_takes_only_what_is_idle_unheld_and_needed_by_no_one(store, provider, wait):
    for name in ("idle", "held", "forked", "busy"):
        delegate(store.session(name), provider)
    store.hold("held")
    store.fork("idle", "idle fork")
    store.fork("forked", "busy fork")
    wait(2 * YEAR)
    for name in ("busy", "busy fork"):
        store.session(name).say("still here")
    store.erase("idle fork", messages=[store.session("idle fork").version - 2])
    everyone = names(store)

    assert store.gc().sessions == []
    preview = store.gc(retention=YEAR, dry_run=True)
    assert names(store) == everyone
    assert store.gc(retention=YEAR).sessions == preview.sessions == ["idle", "idle.1", "idle fork"]
    assert names(store) == [name for name in everyone if "idle" not in name]
    assert "retention of 365 days" in store.verify().erased[-1]
    assert store.verify().ok


def test_gc_takes_unused_objects_once_they_are_old_and_files_that_no_one_is_writing(
    home, store, session
):
    session.say("", [used := store.attach(b"used", "a.txt")])
    store.attach(b"unused", "b.txt")
    assert (store.gc().objects, store.gc().too_young) == (0, 1)
    with store.objects.stage([b"still arriving"]) as live:
        live.path.with_name("abandoned").write_bytes(b"123")
        preview = store.gc(min_age=NOW, dry_run=True)
        assert (preview.objects, preview.scratch_files, preview.bytes) == (1, 1, 9)
        assert store.gc(min_age=NOW) == replace(preview, done=True)
        assert staged(home) == [live.path]
    assert [found.id for found in store.objects.stored()] == [used.attachment_id]


def test_gc_takes_the_files_of_expired_receipts_and_no_others(home, store, session, wait, tmp_path):
    session.say("sent", [session.stage(b"was sent", "sent.txt")])
    first = session.log_request()
    session.inbox.submit("queued", [session.stage(b"is queued", "queued.txt")])
    session.stage(b"never sent", "forgotten.txt")
    session.stage(picture("BMP"), "forgotten.bmp")
    session.stage(b"sent by the fork", "fork.txt")
    fork = store.fork("s", "f")
    fork.say("mine", [store.attach(b"sent by the fork", "its own.txt")])
    fork.log_request()
    store.session("held").stage(b"is held", "held.txt")
    store.hold("held")
    assert store.gc().receipts == 0
    wait(timedelta(days=2))
    fresh, kept = session.stage(b"is fresh", "fresh.txt"), store.checkpoint()

    preview = store.gc(dry_run=True)
    assert (preview.receipts, preview.objects) == (3, 3)
    assert store.gc() == replace(preview, done=True)

    assert traces(home, b"never sent", b"forgotten", picture("BMP")) == []
    left = {store.objects.read(found.id) for found in store.objects.stored()}
    assert left == {b"was sent", b"is queued", b"sent by the fork", b"is held", b"is fresh"}
    assert store.gc().receipts == 0
    session.say("A handle that was open goes on.", [fresh])
    assert session.log_request().body.startswith(first.body[:-2])
    assert b"sent by the fork" in fork.log_request().body
    assert store.verify(checkpoint=kept).failures == []
    store.export("f", tmp_path / "bundle")
    assert [*verify_bundle(tmp_path / "bundle")] == ["f"]


def test_gc_takes_nothing_while_an_event_cannot_be_read(home, store, session):
    session.say("", [store.attach(b"perhaps in use", "a.txt")])
    sql(home, "UPDATE events SET state = substr(state, 1, 60) WHERE topic = 'user/message'")
    with pytest.raises(errors.DamageError):
        store.gc(min_age=NOW)
    assert len([*store.objects.stored()]) == 1

import json
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.formats import Say, use
from tests.samples import logged, picture, sql, traces, workbook
from turnlog import (
    Agent,
    AssistantMessage,
    Store,
    ToolCall,
    ToolResult,
    UserMessage,
    errors,
    read,
    search,
    subagent,
)
from turnlog.sessions import records

MARKER = "zq7marker9xk"
TEXT = f"The account of {MARKER} is overdrawn. ".encode() * 30


def sound(store, checkpoint=None):
    report = store.verify(checkpoint=checkpoint)
    assert report.failures == []
    return report


def version_of(session, event_type, index=0):
    return [entry.version for entry in session.transcript() if entry.type == event_type][index]


def same_when_cold(store, name):
    """The next request, which must not depend on any snapshot."""
    warm = store.session(name).next_request()
    store.rebuild()
    assert store.session(name).next_request() == warm
    return warm.body


def test_a_session_goes_with_its_forks_and_subagents_and_leaves_no_trace(
    home, store, provider, model
):
    for number in range(40):  # Enough for the names to be indexed.
        store.session(f"other {number}").say("kept " * 100)
    session, book = store.session(f"{MARKER}'s chat"), workbook(Sales=MARKER)
    files = [store.attach(TEXT, f"{MARKER}.txt"), store.attach(book, "b.xlsx", reader="search")]
    files.append(store.attach(photo := picture("BMP", (64, 64)), f"{MARKER}.bmp"))
    provider.script = [
        use("search", query=MARKER),
        use("subagent", task=f"find {MARKER}"),
        *[Say(f"It is {MARKER}.")] * 3,
    ]
    agent = Agent(model, tools=[read, search, subagent])
    agent.run_sync(session, f"I am {MARKER}", files)
    agent.command(session, f"/compact {MARKER}")
    agent.resume_sync(session)
    session.append(*[UserMessage.of(MARKER)] * 300)
    session.snapshot()
    fork = store.fork(session.name, f"{MARKER} again")
    store.attachments()
    checkpoint, contents = store.checkpoint(), (MARKER.encode(), TEXT, book, photo)
    assert {path.split("/")[0] for path in traces(home, *contents)} >= {
        "index",
        "search",
        "attachments",
    }

    preview = store.erase(session.name, dry_run=True)
    assert [lost.why for lost in preview.sessions] == ["asked", "subagent", "fork"]
    assert len(store.sessions()) == 43
    done = store.erase(session.name, by="dpo", reason="request 17")

    assert (done.sessions, done.objects) == (preview.sessions, preview.objects)
    assert traces(home, *contents, *provider.bodies) == []
    assert list(store.objects.stored()) == []
    assert "3 whole session(s), by dpo" in sound(store, checkpoint).erased[0]
    assert len(store.sessions()) == 40
    with pytest.raises(errors.SessionNotFoundError, match="erased"):
        store.request(session.name, 1)
    for stale in (session, fork):
        with pytest.raises(errors.SessionNotFoundError, match="erased"):
            stale.say(MARKER)
    store.close()
    assert traces(home, *contents) == []


def test_a_name_can_be_used_again(store):
    for number in range(20):
        store.session(f"s{number}").say("old")
    store.erase("s3")
    assert store.session("s3").version == 1
    assert store.verify().ok


def test_a_message_goes_from_requests_summaries_and_forks_and_the_session_goes_on(
    home, store, session, provider, model
):
    agent = Agent(model, tools=[])
    provider.script = [Say("first answer", thinking="hmm"), Say("noted"), Say(f"Sum: {MARKER}")]
    agent.run_sync(session, "an innocent question")
    early = store.fork("s", "early")
    session.inbox.submit(f"My secret is {MARKER}. " * 20)
    agent.resume_sync(session)
    late = store.fork("s", "late")
    agent.run_sync(late, "in the fork")
    provider.script.insert(0, Say(f"Sum: {MARKER}"))
    agent.command(session, "/compact")
    agent.resume_sync(session)
    provider.script.clear()
    agent.run_sync(session, "after the summary")
    checkpoint, first = store.checkpoint(), store.request("s", 1)
    carried = [body for body in provider.bodies if MARKER.encode() in body]

    fork_reply = version_of(late, "assistant/message", 2)
    done = store.erase("s", messages=[version_of(session, "user/message", 1)])
    assert [(lost.name, lost.requests) for lost in done.sessions] == [
        ("s", [2, 3, 4]),
        ("late", [2, 3]),
    ]
    assert fork_reply in done.sessions[1].kept_replies  # It does quote the message.
    store.erase("late", messages=[fork_reply])

    assert traces(home, MARKER.encode(), *carried) == []
    assert store.request("s", 1) == first
    with pytest.raises(errors.ErasedError, match="request 2 was erased"):
        store.request("s", 2)
    store.fork("s", "since", at=version_of(session, "assistant/message", 1))
    for handle in (session, late, early, store.session("since")):
        agent.run_sync(handle, "and now?")
        assert b"an innocent question" in provider.bodies[-1]
        assert (b"was erased" in provider.bodies[-1]) == (handle is not early)
        assert store.request(handle.name, handle.requests).body == provider.bodies[-1]
        assert MARKER.encode() not in same_when_cold(store, handle.name)
    sound(store, checkpoint)


def test_an_attachment_goes_with_its_text_its_results_and_its_name(
    home, store, session, provider, model
):
    book = workbook(Sales=MARKER)
    secret, other = store.attach(book, f"{MARKER} é.xlsx"), store.attach(b"stays here", "b.txt")
    receipt = session.stage(secret)
    session.say("Compare these.", [receipt, other])
    path, other_path = session.files()
    provider.script = [
        Say(calls=[("read", {"path": path}), ("read", {"path": other_path})], thinking=path),
        use("search", query="amount"),
        use("subagent", task="look", files=[path]),
        use("read", path=path),
    ]
    agent = Agent(model, tools=[read, search, subagent], policy="handle")
    agent.run_sync(session, "Go on.")
    session.withdraw([secret.name])
    text = session.text(secret).path.read_bytes()
    checkpoint = store.checkpoint()

    done = store.erase("s", files=[secret.name])

    assert [lost.name for lost in done.sessions] == ["s", "s.1"]
    assert traces(home, MARKER.encode(), book, text) == []
    agent.run_sync(session, "What is left?")
    for kept in (b"Compare these.", b"stays here", b"An attachment was erased"):
        assert kept in provider.bodies[-1]
    assert list(session.files().values()) == [other]
    same_when_cold(store, "s")
    sound(store, checkpoint)

    store.erase("s", files=["b.txt"])  # What was left of the message can go in its turn.
    store.erase("s", messages=[version_of(session, "user/message")])
    assert traces(home, b"stays here", b"Compare these.") == []
    agent.run_sync(session, "And now?")
    sound(store, checkpoint)


def test_files_that_a_tool_made_of_an_erased_one_go_too(home, store, session):
    source, chart = store.attach(TEXT, "data.txt"), store.attach(picture(), "chart.png")
    session.say("Plot it.", [source])
    made = ToolResult.of("1", "done", chart)
    session.append(
        AssistantMessage.of(ToolCall("1", "code")),
        ToolResult(made.blocks, "1", sources=(source.attachment_id,)),
    )
    session.log_request()
    store.erase("s", files=["data.txt"])
    assert traces(home, TEXT, picture()) == []
    sound(store)


def test_the_text_of_a_goal_goes_from_every_round(home, store, session, provider, model):
    agent = Agent(model, tools=[])
    provider.script = [Say("working"), Say("still working"), Say("[goal: done]")]
    agent.command(session, f"/goal find {MARKER}")
    agent.resume_sync(session)
    agent.command(session, "/goal")
    store.erase("s", messages=[version_of(session, "user/message", 1)])
    assert traces(home, MARKER.encode()) == []
    agent.run_sync(session, "next")
    sound(store)


def test_an_object_that_another_session_uses_stays_but_not_under_the_erased_name(home, store):
    store.session("a").say("", [store.attach(b"shared words", f"{MARKER}.txt")])
    theirs = store.session("b")
    theirs.say("", [block := store.attach(b"shared words", "plain.txt")])
    assert [lost.kept_for for lost in store.erase("a").objects] == [["b"]]
    assert traces(home, MARKER.encode()) == []
    assert theirs.path(block).read_bytes() == b"shared words"
    sound(store)


def test_a_fork_goes_alone_and_says_what_its_parent_keeps(store, session):
    session.say("inherited")
    store.fork("s", "f").say(MARKER)
    assert "Session 's' stays" in store.erase("f").kept[0]
    assert b"inherited" in session.log_request().body
    sound(store)


def test_an_erased_call_that_had_not_started_never_runs(store, session, provider, model):
    ran = []

    def send(to: str = "everyone") -> str:
        return ran.append(to)

    session.say("mail it")
    version = session.append(AssistantMessage.of(ToolCall("c", "send", json.dumps({"to": MARKER}))))
    store.erase("s", messages=[version])
    Agent(model, tools=[send]).resume_sync(session)
    assert (ran, logged(session, "tool/result")[0].outcome) == ([], "denied")


def test_a_turn_that_is_running_brings_nothing_back(home, store, session, provider, model):
    def erase_meanwhile(_):
        store.erase("s", messages=[version_of(store.session("s"), "user/message")])
        return Say(f"You said {MARKER}.")

    provider.script, agent = [erase_meanwhile], Agent(model, tools=[])
    with pytest.raises(errors.VersionConflictError):
        agent.run_sync(session, MARKER)
    assert agent.run_sync(session, "hello").text == "ok"
    assert traces(home, MARKER.encode()) == []
    sound(store)


def test_a_handle_that_still_holds_the_text_cannot_snapshot_it(home, store, session):
    version = session.say(MARKER)
    session.next_request()
    session.append(*[UserMessage.of("more")] * 300)
    store.erase("s", messages=[version])
    session.snapshot()
    assert traces(home, MARKER.encode()) == []
    assert MARKER.encode() not in session.log_request().body


def test_no_page_keeps_a_copy_of_a_row_that_was_moved(home, store):
    rng = random.Random(1)
    sessions = [store.session(f"s{number}") for number in range(30)]
    for _ in range(1500):
        session = rng.choice(sessions)
        session.say(f"<{session.name} secret>" + "x" * rng.randrange(150))
    for session in sessions[:12]:
        store.erase(session.name)
        assert traces(home, f"<{session.name} secret>".encode()) == []


def test_no_free_page_keeps_a_copy_that_another_program_left(home, store, session):
    session.say("a secret of some length")
    with closing(sqlite3.connect(home / "log.sqlite3")) as database:
        database.executescript("""
            PRAGMA secure_delete = OFF;
            CREATE TABLE copies AS SELECT zeroblob(50000), state, zeroblob(50000) FROM events;
            DROP TABLE copies;
        """)
    store.erase("s")
    assert traces(home, b"a secret of some length") == []


def test_a_damaged_session_can_still_be_erased(home, store, session):
    session.say(MARKER)
    session.say("next")
    sql(home, "UPDATE events SET state = substr(state, 1, length(state) - 2) WHERE rowid = 5")
    store.erase("s")
    assert traces(home, MARKER.encode()) == []


def test_a_part_that_the_erasure_does_not_name_is_still_an_alteration(home, store, session):
    first, second = session.say("one"), session.say("two")
    store.erase("s", messages=[first])
    where = f"WHERE originator_id != 'store' AND originator_version = {second}"
    [(state,)] = sql(home, f"SELECT state FROM events {where}")
    sql(home, f"UPDATE events SET state = ? {where}", records.without_parts(state))
    assert [(f.check, f.event) for f in store.verify().failures] == [("payload", second)]


def test_other_sessions_keep_their_snapshots(home, store, session, monkeypatch):
    session.append(*[UserMessage.of("old")] * 1000)
    session.snapshot()
    store.session("gone").say(MARKER)
    store.erase("gone")
    read, unseal = [], records.unseal
    monkeypatch.setattr(records, "unseal", lambda *row: read.append(row) or unseal(*row))
    assert store.session("s").next_request().body.count(b"old") == 1000
    assert len(read) < 20


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        ({"messages": [1]}, "is a session/started"),
        ({"messages": [99]}, "has no event 99"),
        ({"files": ["nothing.txt"]}, "names no file"),
        ({"files": ["a.txt"]}, "names several files"),
        ({"messages": []}, "no message or file was named"),
        ({"files": ()}, "no message or file was named"),
    ],
)
def test_what_cannot_be_erased_is_named_and_nothing_changes(home, store, session, target, problem):
    session.say("hi", [store.attach(b"1", "a.txt"), store.attach(b"2", "a.txt")])
    before = sql(home, "SELECT * FROM events")
    with pytest.raises(errors.InvalidArgumentError, match=problem):
        store.erase("s", **target)
    assert sql(home, "SELECT * FROM events") == before


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_talk_forks_and_erasures_verifies_and_keeps_the_rest(home, store, seed):
    rng, gone = random.Random(seed), []
    store.session("s").configure(model="m")
    for step in range(45):
        session = store.session(rng.choice(store.sessions()).name)
        said = [
            e for e in session.transcript() if e.type == "user/message" and e.event.text[0] == "<"
        ]
        match rng.choice(["say", "say", "call", "compact", "fork", "erase", "erase file"]):
            case "say":
                files = [store.attach(f"[file {step}.]".encode(), f"n{step}.txt")]
                session.recover()
                session.say(f"<words of step {step}>", files * rng.randrange(2))
                session.log_request()
                session.append(AssistantMessage.of("a reply"))
            case "call" if said:
                session.recover()
                session.append(AssistantMessage.of(ToolCall(f"c{step}", "f")))
            case "compact" if said and not session.journal.standing.calls:
                session.decide_files()
                if cut := session.context.cut(0, force=True):
                    session.context.log_summary_request(cut, 10_000, "test")
                    session.context.compact(cut, 10_000, "test")
            case "fork":
                store.fork(session.name, at=rng.randint(2, session.version))
            case "erase" if said:
                entry = rng.choice(said)
                store.erase(session.name, messages=[entry.version])
                gone.append(entry.event.blocks[0].text.encode())
            case "erase file" if files := session.files():
                block = rng.choice(list(files.values()))
                gone += [session.path(block).read_bytes(), block.name.encode()]
                store.erase(session.name, files=[block.name])
    assert traces(home, *(text for text in gone if len(text) > 8)) == []
    for info in store.sessions():
        session = store.session(info.name)
        session.recover()
        session.say("the end")
        assert not any(text in session.log_request().body for text in gone)
    sound(store)
    store.close()
    shutil.rmtree(home / "index")
    with Store(home) as again:
        for info in again.sessions():
            session = again.session(info.name)
            assert session.next_request().body == again.request(info.name, session.requests).body

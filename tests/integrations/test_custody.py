"""The audit and custody commands, on sessions that other programs wrote."""

import asyncio
import base64
import json
import random
from datetime import timedelta

import httpx2
import pytest

from tests.formats import Say
from tests.integrations.sdks import client_of, entries, poster, question, requests, talk, transport
from tests.integrations.support_desk import converse, script
from tests.samples import sql, traces
from turnlog import Store, errors, verify_bundle
from turnlog.integrations.openai_agents import TurnlogSession

MARKER = "zq7marker9xk"
SECRET = f'The "account" of {MARKER} is överdrawn.'
FILE = MARKER.encode() + random.Random(0).randbytes(400)
KEPT = "Nothing to hide here."


def attached(content=FILE, name="scan.pdf"):
    data = f"data:application/pdf;base64,{base64.b64encode(content).decode()}"
    return {"type": "input_file", "filename": name, "file_data": data}


@pytest.fixture
def say(store, server):
    """One turn of an agent whose items and calls go to one session."""

    def say(message, *replies, name="s", **options):
        server.script = [*replies]
        through, session = transport("asyncio", store, name), TurnlogSession(store, name)
        return converse(through, server.origin, session, message, True, **options).final_output

    return say


def version_of(store, event_type, words):
    return next(e.version for e in entries(store, event_type) if words in str(e.said))


def erased(store, session="s"):
    found = []
    for number in range(1, store.session(session).requests + 1):
        try:
            store.request(session, number)
        except errors.ErasedError:
            found.append(number)
    return found


def assert_gone_and_goes_on(store, server, say):
    assert traces(store.home, MARKER.encode(), FILE) == []
    assert say("And now?", Say("Fine.")) == "Fine."
    assert MARKER.encode() not in server.bodies[-1]
    assert store.request("s", store.session("s").requests).body == server.bodies[-1]
    assert store.verify().failures == []
    assert traces(store.home, MARKER.encode(), FILE) == []


@pytest.mark.parametrize(
    ("where", "event_type"),
    [
        ("question", "request/recorded"),
        ("question", "items/added"),
        ("result", "request/recorded"),
        ("result", "items/added"),
        ("answer", "response/recorded"),
        ("answer", "items/added"),
    ],
)
def test_a_message_goes_from_items_requests_and_responses(store, server, say, where, event_type):
    texts = {"question": "What do I owe?", "result": "42", "answer": "42."} | {where: SECRET}
    say(KEPT, Say("Good."))
    say(texts["question"], *script(texts["answer"]), owed=texts["result"])
    say("Thanks.", Say("Goodbye."))
    store.fork("s", "fork")
    assert traces(store.home, MARKER.encode()) != []

    store.erase("s", messages=[version_of(store, event_type, MARKER)])

    carried = [n for n, body in enumerate(server.bodies, 1) if MARKER.encode() in body]
    assert erased(store) == erased(store, "fork") == carried
    assert_gone_and_goes_on(store, server, say)
    assert all(text.encode() in server.bodies[-1] for text in (KEPT, "Thanks.", "Goodbye."))


@pytest.mark.parametrize("sdk", ["chat", "anthropic"])
@pytest.mark.parametrize("named", ["request/recorded", "response/recorded"])
def test_reasoning_goes_though_it_was_streamed_in_fragments(store, server, sdk, named):
    thought = f"{MARKER} was said: {SECRET}" if named == "request/recorded" else SECRET
    server.script = [Say("Noted.", thinking=thought)]
    with httpx2.Client(transport=transport("sync", store)) as http:
        client = client_of(sdk, http, server.origin)
        list(question(sdk, client, True, SECRET if named == "request/recorded" else KEPT))
    poster(store)(json={"input": [{"type": "reasoning", "summary": [{"text": thought}]}]})
    store.erase("s", messages=[entries(store, named)[0].version])
    assert entries(store, "response/recorded")[0].erased
    assert traces(store.home, MARKER.encode()) == []


def test_erasing_a_request_takes_only_what_it_shows(store):
    def marked(text):
        return {"role": "user", "content": [{"type": "text", "text": text, "cache_control": {}}]}

    older = [{"role": "user", "content": KEPT}, {"role": "assistant", "content": "Good, go on."}]
    for messages in ([marked(KEPT)], [*older, marked(SECRET)]):
        poster(store)(json={"messages": messages})
    version = version_of(store, "request/recorded", MARKER)
    for _ in range(2):
        store.erase("s", messages=[version])
        assert (erased(store), talk(store)) == ([2], [f"user: {KEPT}"])


@pytest.mark.parametrize("by", ["name", "id"])
def test_an_attachment_goes_from_all_that_carried_it(store, server, say, by):
    content = [{"type": "input_text", "text": KEPT}, attached(), attached(b"other" * 20, "b.pdf")]
    say("Hello.", Say("Good."))
    say([{"role": "user", "content": content}], *script())
    [file_id] = [found.id for found in store.objects.stored() if found.size == len(FILE)]

    done = store.erase("s", files=["scan.pdf" if by == "name" else file_id])

    assert ([lost.id for lost in done.objects], erased(store)) == ([file_id], [2, 3, 4])
    assert traces(store.home, b"scan.pdf") == []
    assert_gone_and_goes_on(store, server, say)
    note = {"type": "input_text", "text": "[An attachment was erased.]"}
    assert json.loads(server.bodies[-1])["input"][2]["content"] == [content[0], note, content[2]]


def test_an_upload_goes_by_its_name_and_can_be_sent_again(store):
    for _ in range(2):
        poster(store)(files={"file": ("scan.pdf", FILE)})
        assert FILE in store.request("s", store.session("s").requests).body
        store.erase("s", files=["scan.pdf"])
        assert traces(store.home, FILE) == []
    assert (erased(store), store.verify().failures) == ([1, 2], [])


def test_erasure_reaches_snapshots_and_grouped_pieces(home):
    def go_on(store, numbers):
        for number in numbers:
            history.append(
                {"role": "user", "content": SECRET if number == 40 else f"{number} " * 9}
            )
            asyncio.run(TurnlogSession(store, "s").add_items(history[-1:]))
            system = {"role": "system", "content": f"This is call {number}."}
            poster(store)(json={"messages": [system, *history]})

    history = []
    with Store(home) as store:
        go_on(store, range(1, 100))
    assert any(path.startswith("index") for path in traces(home, MARKER.encode()))
    with Store(home) as store:
        go_on(store, [100])
        with Store(home) as other:
            done = other.erase("s", messages=[version_of(other, "items/added", MARKER)])
        assert done.sessions[0].requests == [*range(40, 101)]
        history = asyncio.run(TurnlogSession(store, "s").get_items())
        go_on(store, [101])
        assert json.loads(store.request("s", 101).body)["messages"][1:] == history
        assert store.verify().failures == []
    assert traces(home, MARKER.encode()) == []


@pytest.mark.parametrize("messages", [None, [2]], ids=["session", "request"])
def test_a_response_to_a_request_that_was_erased_meanwhile_is_not_kept(store, messages):
    def answer(_):
        store.erase("s", messages=messages)
        return httpx2.Response(200, text=f"You said {MARKER}")

    assert MARKER in poster(store, answer=answer)(json={"input": SECRET}).text
    assert (traces(store.home, MARKER.encode()), store.verify().failures) == ([], [])


def test_a_session_is_held_and_then_goes_whole(store, server, say):
    say([{"role": "user", "content": [attached()]}], *script(SECRET))
    store.hold("s", reason="a dispute")
    with pytest.raises(errors.HeldError):
        store.erase("s")
    store.release("s")
    store.erase("s")
    assert asyncio.run(TurnlogSession(store, "s").get_items()) == []
    assert_gone_and_goes_on(store, server, say)
    assert store.session("s").requests == 1


def test_a_bundle_carries_it_all_and_gc_keeps_what_is_used(store, server, say, tmp_path, cli):
    say([{"role": "user", "content": [attached()]}], *script())
    image = base64.b64encode(FILE[::-1]).decode()
    poster(store, answer=lambda _: httpx2.Response(200, json={"b64_json": image}))(json={})
    store.objects.put(b"unused")
    assert store.gc(min_age=timedelta(0)).objects == 1
    store.export("s", bundle := tmp_path / "s.turnlog")
    assert verify_bundle(bundle).ok
    with Store(tmp_path / "other") as other:
        other.import_bundle(bundle)
        assert requests(other) == [*server.bodies, b"{}"]
        assert other.verify().failures == []
        items = [asyncio.run(TurnlogSession(s, "s").get_items()) for s in (store, other)]
        assert items[0] == items[1] != []
    for words in (["verify"], ["show", "s"], ["diff", "s", 1, 2]):
        assert cli(*words).out


def test_a_fork_goes_its_own_way(store, server, say):
    say(KEPT, Say("Good."))
    store.fork("s", "fork")
    say("Left.", Say("Good."))
    say("Right.", Say("Good."), name="fork")
    assert (requests(store), requests(store, "fork")) == (server.bodies[:2], server.bodies[::2])
    assert (KEPT.encode() in server.bodies[2], b"Left." in server.bodies[2]) == (True, False)
    assert store.verify().failures == []


@pytest.mark.parametrize("event_type", ["request/recorded", "response/recorded", "items/added"])
def test_verify_finds_a_changed_byte(home, store, say, event_type):
    say(KEPT, Say("Good."))
    [(row, state), *_] = sql(home, "SELECT rowid, state FROM events WHERE topic = ?", event_type)
    sql(
        home,
        "UPDATE events SET state = ? WHERE rowid = ?",
        state[:-1] + bytes([state[-1] ^ 1]),
        row,
    )
    assert not store.verify().ok

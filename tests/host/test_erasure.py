import json
import subprocess
from base64 import b64encode

import pytest

from tests.conftest import TURNLOG
from tests.formats import refusal
from tests.host.calls import (
    PART,
    TUS,
    S,
    begin,
    deleted_files,
    erase,
    refused,
    say,
    stream,
    upload,
)
from tests.provider import held
from tests.samples import traces
from tests.waiting import eventually
from turnlog.projections import custody

MARKER = "zebra-7f3a91-marker"


@pytest.fixture(params=["api", "cli"])
def erasing(request, host, cli):
    def erasing(name="s", messages=(), files=()):
        if request.param == "cli":
            parts = [*(f"--event={m}" for m in messages), *(f"--file={f}" for f in files)]
            cli("erase", name, *parts, "--yes")
        else:
            done = erase(host, name, whole=not (messages or files), messages=messages, files=files)
            assert done.json()["done"]

    return erasing


def versions(host, event_type):
    return [e["version"] for e in host.http.get(f"{S}/events").json() if e["type"] == event_type]


def tus(host, path, name, data, length):
    metadata = f"filename {b64encode(name.encode()).decode()}"
    headers = {**TUS, "upload-length": str(length), "upload-metadata": metadata}
    url = host.http.post(f"{path}/tus", headers=headers).headers["location"]
    assert host.http.patch(url, headers={**PART, "upload-offset": "0"}, content=data).is_success
    return url


def test_nothing_of_an_erased_session_is_left(host, home, provider, erasing):
    name, path = f"name-{MARKER}", f"/api/sessions/name-{MARKER}"
    files = [f"{kind} {MARKER}".encode() for kind in ("plain", "finished", "unfinished")]
    host.http.post("/api/sessions", json={"id": name})
    finished = tus(host, path, f"b-{MARKER}.txt", files[1], len(files[1]))
    unfinished = tus(host, path, f"c-{MARKER}.txt", files[2], 1000)
    sent = [upload(host, files[0], f"a-{MARKER}.txt", path), host.http.get(finished).json()]
    say(host, f"words {MARKER}", path, receipts=[file["receipt"] for file in sent])
    provider.script = [refusal(f"bad {MARKER}", 401)]
    say(host, "again", path)
    export = host.http.post(f"{path}/exports").json()["url"]
    assert len(traces(home, MARKER.encode())) > 5

    with stream(host, path=path) as until:
        erasing(name)
        while (error := until("status")[-1][1]["error"])["code"] != "SESSION_NOT_FOUND":
            assert error["code"] == "PROVIDER_FAILED"
    assert traces(home, MARKER.encode(), *files) == []
    eventually(lambda: deleted_files(host, home) == [])
    for gone in (path, f"{path}/events", f"{path}/stream", finished, unfinished, export):
        assert host.http.get(gone).status_code == 404
    said = [host.http.get(p).text for p in ("/api/sessions", "/metrics", "/api/verify")]
    assert MARKER not in "".join([*said, host.log.read_text()])
    assert json.loads(said[-1])["ok"]


def test_a_file_and_a_message_go_from_a_watched_session_which_goes_on(
    host, home, provider, erasing
):
    data = f"file {MARKER}".encode()
    file = host.http.get(tus(host, S, f"{MARKER}.txt", data, len(data))).json()
    say(host, "Read this.", receipts=[file["receipt"]])
    provider.script = [refusal("the last error", 401)]
    say(host, f"words {MARKER}")
    with stream(host) as until:
        assert until("status")[-1][1]["error"]
        erasing(files=[file["name"]], messages=versions(host, "user/message")[1:])
        until("logged", type="audit/erased")
        until("status", error=None)
        said = [host.http.get(path).text for path in (S, f"{S}/events")]
        assert MARKER not in "".join(said)
        assert host.http.get(f"{S}/attachments/{file['attachment_id']}").status_code == 404
        for path in ("requests/1", "diff?first=1&second=2"):
            assert refused(host.http.get(f"{S}/{path}")) == (410, "ERASED")
        say(host, "And now?")
    assert MARKER.encode() not in provider.bodies[-1]
    assert traces(home, MARKER.encode(), data) == []
    report = host.http.get(f"{S}/verify").json()
    assert (report["ok"], len(report["erased"])) == (True, 1)


def test_a_turn_that_an_erasure_stops_goes_on_without_what_went(
    host, home, provider, gate, erasing
):
    say(host, f"words {MARKER}")
    provider.script = [held(gate, f"quoting {MARKER}")]
    with stream(host, host.http.get(S).json()["version"]) as until:
        host.http.post(f"{S}/messages", json={"text": "second"})
        until("delta")
        erasing(messages=versions(host, "user/message")[:1])
        until("logged", type="audit/erased")
        seen = until("logged", type="turn/end") + until("status", running=False)
    assert MARKER not in str(seen)
    assert not any(data["error"] for kind, data in seen if kind == "status")
    assert [m["content"] for m in provider.messages] == [
        "[This message was erased.]",
        "ok",
        "second",
    ]
    assert traces(home, MARKER.encode()) == []
    assert "turn failed" not in host.log.read_text()


def test_the_host_finishes_a_turn_that_an_erasure_took_from_another_owner(
    host, home, provider, gate
):
    say(host, "first")
    provider.script = [held(gate, "half\n")]
    command = [TURNLOG, "run", "two", "--session", "s", "--base-url", provider.url, "--home", home]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        erase(host, messages=versions(host, "user/message")[:1])
        gate.set()
        assert owner.wait(30) != 0
    with stream(host, *versions(host, "audit/erased")) as until:
        until("logged", type="turn/end")
    assert [m["content"] for m in provider.messages] == ["[This message was erased.]", "ok", "two"]


def test_a_running_session_ends_and_its_name_is_free_at_once(host, store, provider, gate):
    provider.script = [held(gate)]
    with stream(host) as until:
        host.http.post(f"{S}/messages", json={"text": "old"})
        until("delta")
        store.erase("s")
        assert host.http.post("/api/sessions", json={"id": "s"}).status_code == 201
        assert host.http.get(S).json()["version"] == 1
        say(host, "new")
        seen = until("status", running=False)
    assert [kind for kind, _ in seen if kind != "status"] == []
    assert seen[-1][1]["error"]["code"] == "SESSION_NOT_FOUND"
    assert [message["content"] for message in provider.messages] == ["new"]
    eventually(lambda: "turnlog_sessions_open 0.0" in host.http.get("/metrics").text)


@pytest.mark.parametrize("completes", [True, False])
def test_an_upload_under_way_leaves_nothing(host, home, store, completes):
    data = MARKER.encode() * 200_000
    with begin(host, "POST", f"{S}/uploads?name={MARKER}", len(data) + 1) as connection:
        connection.sendall(data)
        eventually(lambda: traces(home, MARKER.encode()))
        store.erase("s")
        connection.sendall(b"." * completes)
        assert b" 404 " in connection.recv(100)
    assert traces(home, MARKER.encode()) == []


def test_an_idle_host_lets_go_of_the_old_index(host, home, cli):
    say(host, "hello")
    cli("erase", "s", "--yes")
    eventually(lambda: deleted_files(host, home) == [])


def test_an_erasure_goes_on_when_its_client_leaves(host, store):
    body = json.dumps({"sessions": ["s"], "whole": True}).encode()
    with begin(host, "POST", "/api/erasures", len(body), accept="text/event-stream") as connection:
        connection.sendall(body)
        assert b" 200 " in connection.recv(100)
    eventually(lambda: custody.erasures(store.log) and not custody.unfinished_erasures(store.log))


def test_a_preview_changes_nothing_and_a_hold_blocks_erasure(host, store):
    say(host, "hello", receipts=[upload(host, b"words", "a.txt")["receipt"]])
    host.http.post(f"{S}/forks", json={"id": "f"})
    size, preview = store.log.size(), erase(host, whole=True, dry_run=True).json()
    assert [(s["name"], s["why"]) for s in preview["sessions"]] == [("s", "asked"), ("f", "fork")]
    assert (preview["done"], preview["objects"][0]["names"]) == (False, ["a.txt"])
    for bad in ({}, {"messages": []}, {"whole": True, "files": ["a.txt"]}, {"messages": [99]}):
        assert refused(erase(host, **bad)) == (400, "INVALID_ARGUMENT")
    assert refused(host.http.post(f"{S}/release")) == (400, "INVALID_ARGUMENT")
    assert store.log.size() == size

    host.http.post(f"{S}/hold", json={"by": "legal", "reason": "case 7"})
    hold = host.http.get(f"{S}/hold").json()["hold"]
    assert (hold["by"], hold["reason"]) == ("legal", "case 7")
    assert [info["held"] for info in host.http.get("/api/sessions").json()] == [True, False]
    assert refused(erase(host, whole=True)) == (409, "HELD")
    assert host.http.post(f"{S}/release").status_code == 204
    assert erase(host, whole=True, reason="ticket 1").json()["done"]
    [(_, logged)] = custody.erasures(store.log)
    assert (logged.by, logged.reason) == ("the host's API", "ticket 1")

import random
import time
from urllib.parse import quote

import httpx2
import pytest

from tests.host.calls import S, deleted_files, erase, refused, reported, say, upload
from tests.waiting import eventually
from turnlog import Store
from turnlog.replay.proofs.checkpoints import latest

LARGE = random.Random(0).randbytes(48 * 2**20)  # More than the sockets' buffers take.


def test_a_checkpoint_covers_every_event_and_verifies(host, store):
    say(host, "hello")
    made = host.http.post("/api/checkpoints")
    checkpoint = made.json()
    assert (made.status_code, checkpoint["size"]) == (201, store.log.size())
    report = store.verify(checkpoint=checkpoint["text"], key=checkpoint["key"])
    assert (report.ok, report.signature.established) == (True, True)
    assert host.http.get("/api/verify").json()["signature"]["key"] == checkpoint["key"]


def test_an_export_is_a_sound_bundle_that_only_its_own_ticket_opens(host, tmp_path):
    name = "季度/3"
    path = f"/api/sessions/{quote(name, safe='')}"
    host.http.post("/api/sessions", json={"id": name})
    say(host, "hello", path, receipts=[upload(host, b"words", "a.txt", path)["receipt"]])
    offer, other = (host.http.post(f"{p}/exports").json() for p in (path, S))
    url = offer["url"].partition("?")[0]
    host.http.post("/api/sessions", json={"id": url.rpartition("/")[2]})
    tickets = [
        host.http.post(f"{p}/tickets").json()["ticket"]
        for p in (path, url.replace("exports", "sessions"))
    ]
    with httpx2.Client(base_url=host.url) as browser:
        for ticket in [*tickets, other["url"].partition("=")[2]]:
            assert browser.get(url, params={"ticket": ticket}).status_code == 401
        got = browser.get(offer["url"])
    assert got.headers["content-disposition"].endswith(quote("季度-3.turnlog"))
    assert len(got.content) == offer["bundle"]["bytes"]
    (tmp_path / "bundle").write_bytes(got.content)
    with Store(tmp_path / "elsewhere") as elsewhere:
        assert elsewhere.import_bundle(tmp_path / "bundle", key=offer["bundle"]["key"]).objects
    assert refused(host.http.post("/api/sessions/none/exports")) == (404, "SESSION_NOT_FOUND")


def test_a_slow_download_holds_up_no_erasure_and_ends_with_its_session(host, home):
    upload(host, LARGE, "large.bin")
    host.http.post("/api/sessions", json={"id": "other"})
    url = host.http.post(f"{S}/exports").json()["url"]
    with host.http.stream("GET", url) as download:
        assert erase(host, "other", whole=True).status_code == 200
        assert len(download.read()) > len(LARGE)
    with host.http.stream("GET", url) as download:
        assert erase(host, whole=True).status_code == 200
        assert not any(deleted_files(host, home))
        with pytest.raises(httpx2.TransportError):
            download.read()
    assert refused(host.http.get(url)) == (404, "NOT_FOUND")
    assert "Traceback" not in host.log.read_text()


def test_long_jobs_report_progress_and_then_their_result_or_error(host):
    say(host, "hello")
    for method, path, body, doing, field in (
        ("GET", "/api/verify", None, "Verifying events", "ok"),
        ("POST", f"{S}/exports", None, "Writing the bundle", "url"),
        ("POST", "/api/erasures", {"sessions": ["s"], "whole": True}, "Erasing sessions", "done"),
    ):
        *steps, (kind, result) = reported(host, method, path, json=body)
        assert {kind for kind, _ in steps} == {"progress"}
        assert doing in [step["doing"] for _, step in steps]
        assert (kind, bool(result[field])) == ("result", True)
    [(kind, error)] = reported(host, "GET", f"{S}/verify")
    assert (kind, error["code"]) == ("error", "SESSION_NOT_FOUND")


def test_the_host_signs_what_is_new_and_survives_a_failure(serve, store, home):
    host = serve("--checkpoint-every", 0.05)
    eventually(lambda: latest(home))
    host.http.post("/api/sessions", json={"id": "s"})
    eventually(lambda: f"checkpoint events={store.log.size()}" in host.log.read_text())
    (home / "checkpoints" / "latest").write_text("spoilt")
    eventually(lambda: "could not be made code=DAMAGED" in host.log.read_text())
    assert host.log.read_text().count("checkpoint events=") == 2
    (home / "checkpoints" / "latest").unlink()
    say(host, "hello")
    eventually(lambda: (last := latest(home)) and last.size == store.log.size())


def test_retention_applies_only_when_it_is_set(serve, store, home, monkeypatch):
    long_ago = time.time_ns() - 3 * 86400 * 10**9
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: long_ago)
        store.start("old"), store.start("held")
    store.start("new")
    store.hold("held")
    host = serve()
    assert host.http.get("/api/verify").json()["sessions"] == 3
    (home / "config.toml").write_text("retention_days = 2")
    host = serve()
    eventually(lambda: "gc sessions=1" in host.log.read_text())
    assert [info.name for info in store.sessions()] == ["held", "new"]
    assert host.log.read_text().count("gc sessions") == 1

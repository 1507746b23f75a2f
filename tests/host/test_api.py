import json
import re
from urllib.parse import quote

import httpx2
import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats import Say, refusal, use
from tests.host.calls import S, refused, say, settle, stream, upload
from tests.provider import held
from tests.samples import ODD_TEXT, pdf, picture, workbook


def test_a_turn_with_an_upload_and_its_audit(host, provider):
    file = upload(host, b"the words", "../notes.txt")
    assert (file["name"], file["bytes"]) == ("notes.txt", 9)
    provider.script = [use("read", path="notes.txt"), Say("Read.")]
    say(host, "Read this.", receipts=[file["receipt"]], id="once")
    again = host.http.post(
        f"{S}/messages", json={"text": "Read this.", "receipts": [file["receipt"]], "id": "once"}
    )
    used = host.http.post(f"{S}/messages", json={"receipts": [file["receipt"]]})
    assert (again.json(), refused(used)) == ({"id": "once"}, (422, "FILE_NOT_STAGED"))

    assert [host.http.get(f"{S}/requests/{n}").content for n in (1, 2)] == provider.bodies
    assert host.http.get(f"{S}/diff?first=1&second=2").json()["relation"] == "extends"
    assert host.http.post(f"{S}/forks", json={"id": "f", "at": 3}).json() == {"id": "f"}
    assert [host.http.get(path).json()["ok"] for path in (f"{S}/verify", "/api/verify")] == [
        True
    ] * 2
    state = host.http.get(S).json()
    assert (state["requests"], state["readings"][0]["reader"]) == (2, "text")
    pages = [
        host.http.get(f"{S}/events?{q}").json()
        for q in ("limit=2", "before=4&limit=2", "after=1&limit=2")
    ]
    last = state["version"]
    assert [[e["version"] for e in page] for page in pages] == [[last - 1, last], [2, 3], [2, 3]]
    assert (
        host.http.post(f"{S}/withdrawals", json={"files": [file["attachment_id"]]}).status_code
        == 204
    )
    assert 'turnlog_events_total{type="turn/end"} 1.0' in host.http.get("/metrics").text
    assert not [
        word for word in ("Read this", "notes", "words", host.token) if word in host.log.read_text()
    ]


def test_any_name_will_do_for_a_session(host):
    name = f"a/b?c%2F {ODD_TEXT}"
    host.http.post("/api/sessions", json={"id": name})
    say(host, ODD_TEXT, f"/api/sessions/{quote(name, safe='')}")
    assert [info["name"] for info in host.http.get("/api/sessions").json()] == ["s", name]
    assert host.http.post("/api/sessions").json()["id"]


def test_errors_have_stable_codes(host):
    http = host.http
    assert refused(http.post("/api/sessions", json={"id": "s"})) == (409, "SESSION_EXISTS")
    assert refused(http.post("/api/sessions/gone/uploads", content=b"x")) == (
        404,
        "SESSION_NOT_FOUND",
    )
    assert refused(http.get(f"{S}/requests/1")) == (404, "REQUEST_NOT_FOUND")
    assert refused(http.delete(f"{S}/queue/x")) == (404, "NOT_WAITING")
    assert refused(http.post(f"{S}/commands", json={"line": "/nope"})) == (422, "COMMAND_REFUSED")
    assert refused(http.post(f"{S}/uploads?name=a.png", content=b"x")) == (422, "IMAGE_REFUSED")
    assert refused(http.put(S)) == (405, "WRONG_METHOD")
    for body in (
        {"text": "x", "base_url": "http://127.0.0.1:1"},
        {"text": "x", "attach": ["/etc/hostname"]},
        {},
    ):
        assert refused(http.post(f"{S}/messages", json=body)) == (400, "INVALID_ARGUMENT")
    for content in (b" " * (8 * 2**20 + 1), iter([b" " * 2**20] * 9)):
        assert refused(http.post(f"{S}/messages", content=content)) == (413, "BODY_TOO_LARGE")


def test_only_the_health_check_and_the_page_are_open(host):
    with httpx2.Client(base_url=host.url) as anyone:
        assert anyone.get("/healthz").json() == {"status": "ok"}
        paths = host.http.get("/openapi.json").json()["paths"]
        for path, methods in paths.items():
            for method in methods if path != "/healthz" else ():
                for headers in ({}, {"authorization": "Bearer wrong"}):
                    url = path.replace("{id}", "s").replace("{", "").replace("}", "")
                    assert anyone.request(method, url, headers=headers).status_code == 401, path
        assert anyone.get("/page/..%2Fapp.py").status_code == 401
    assert refused(host.http.get(S, headers={"host": "evil.example"})) == (403, "FORBIDDEN")
    for origin in ("http://evil.example", "http://127.0.0.1:1", "null"):
        assert refused(host.http.post("/api/sessions", headers={"origin": origin})) == (
            403,
            "FORBIDDEN",
        )
    assert host.http.get(S, headers={"origin": host.url}).status_code == 200


def test_a_stream_resumes_with_no_gap_or_repeat_and_joins_a_reply_half_way(host, provider, gate):
    provider.script = [held(gate)]
    with stream(host) as until:
        host.http.post(f"{S}/messages", json={"text": "go"})
        first = until("delta")
    last = max(data["version"] for kind, data in first if kind == "logged")
    with stream(host, last) as until:
        assert until("delta")[-1][1] == {"request": 1, "offset": 0, "text": "half "}
        gate.set()
        second = until("status", running=False)
    versions = [data["version"] for kind, data in first + second if kind == "logged"]
    assert versions == list(range(1, host.http.get(S).json()["version"] + 1))


def test_a_reader_that_never_reads_holds_up_nothing(host, provider):
    provider.otherwise = Say("word " * 400_000)
    with stream(host):
        for _ in range(4):
            host.http.post(f"{S}/messages", json={"text": "go"})
        settle(host)
    state = host.http.get(S).json()
    assert state["inbox"] == []
    assert state["requests"] >= 4


def test_the_queue_cancel_commands_and_approvals(serve, provider, gate):
    host = serve("--tools", "read", "--ask", "read")
    host.http.post("/api/sessions", json={"id": "s"})
    provider.script = [held(gate), use("read", path="x"), refusal("no", 401)]
    with stream(host) as until:
        ids = [host.http.post(f"{S}/messages", json={"text": text}).json()["id"] for text in "abcd"]
        until("delta")
        host.http.delete(f"{S}/queue/{ids[1]}")
        host.http.post(f"{S}/queue/{ids[3]}/steer")
        assert (
            "Plan mode is on"
            in host.http.post(f"{S}/commands", json={"line": "/plan"}).json()["answer"]
        )
        assert [waiting["id"] for waiting in host.http.get(S).json()["inbox"]] == [ids[3], ids[2]]
        assert host.http.post(f"{S}/cancel").json() == {"cancelled": True}
        until("logged", type="approval/asked")
        [call] = host.http.get(S).json()["approvals"]
        host.http.post(f"{S}/approvals/{call['id']}", json={"allowed": False, "reason": "Not now."})
        until("logged", type="request/failed")
        until("logged", type="assistant/message")
    assert [m["content"][:4] for m in provider.messages if m["role"] != "assistant"] == [
        "a",
        "d",
        "[Pla",
        "The ",
        "c",
    ]


def test_what_another_process_sends_is_streamed_and_answered(host, cli):
    with stream(host) as until:
        cli("send", "s", "from the terminal")
        host.http.get(S)  # Catching up for this must not hide the news.
        assert (
            until("logged", type="assistant/message")[-1][1]["event"]["blocks"][0]["text"] == "ok"
        )


def test_the_last_error_outlasts_its_watchers(host, provider):
    provider.script = [refusal("bad key", 401)]
    say(host, "go")
    host.http.post(f"{S}/resume")
    with stream(host, 99) as until:
        assert until("status", running=False)[-1][1]["error"]["code"] == "PROVIDER_FAILED"


def test_downloads_are_originals_with_ranges_and_nothing_runs_in_our_origin(host):
    photo, page = picture("BMP"), b"<html><script>alert(1)</script></html>"
    files = {
        "photo.bmp": photo,
        "a.html": page,
        "a.svg": b"<svg onload='x()'/>",
        "fake.pdf": page + b" ",
        "a.pdf": pdf("x"),
    }
    urls = {
        name: f"{S}/attachments/{upload(host, data, name)['attachment_id']}"
        for name, data in files.items()
    }
    assert host.http.get(urls["photo.bmp"]).content == photo
    part = host.http.get(urls["a.html"], headers={"range": "bytes=1-4"})
    assert (part.status_code, part.content) == (206, b"html")
    inline = {
        name: host.http.get(url, params={"inline": True}).headers for name, url in urls.items()
    }
    assert [inline[name]["content-type"] for name in ("photo.bmp", "a.pdf")] == [
        "image/png",
        "application/pdf",
    ]
    for name in ("a.html", "a.svg", "fake.pdf"):
        assert inline[name]["content-type"] == "application/octet-stream"
        assert inline[name]["content-disposition"].startswith("attachment")
        assert (
            inline[name]["content-security-policy"],
            inline[name]["x-content-type-options"],
        ) == ("sandbox", "nosniff")

    host.http.post("/api/sessions", json={"id": "other"})
    assert host.http.get(urls["a.html"].replace(S, "/api/sessions/other")).status_code == 404
    mine, theirs = (
        host.http.post(f"{path}/tickets").json()["ticket"] for path in (S, "/api/sessions/other")
    )
    with httpx2.Client(base_url=host.url) as browser:
        tries = [
            (urls["a.html"], mine),
            (urls["a.html"], theirs),
            (urls["a.html"], "9" + mine),
            (S, mine),
        ]
        assert [browser.get(url, params={"ticket": t}).status_code for url, t in tries] == [
            200,
            401,
            401,
            401,
        ]


def test_previews(host):
    def preview(data, name):
        return host.http.get(
            f"{S}/attachments/{upload(host, data, name)['attachment_id']}/preview"
        ).json()

    sheets = preview(workbook(1, North="a\tb", South="c"), "book.xlsx")["sheets"]
    assert [(sheet["name"], sheet["rows"][1]) for sheet in sheets] == [
        ("North", ["a\tb 0", "10"]),
        ("South", ["c 0", "10"]),
    ]
    assert preview(b"<a>b</a>", "a.xml")["text"] == "<a>b</a>"
    views = [
        preview(*file)["view"]
        for file in ((picture(), "a"), (pdf("x"), "b"), (b"PK\3\4\0\0", "c.zip"))
    ]
    assert views == ["image", "pdf", "none"]
    assert preview(b"line\n" * 10**6, "long.txt")["cut"]


def test_the_demo_model_reads_an_upload_with_no_key(serve):
    host = serve("--demo")
    host.http.post("/api/sessions", json={"id": "s"})
    say(host, "Read it.", receipts=[upload(host, workbook(), "季度.xlsx")["receipt"]])
    assert (
        "widget 2" in host.http.get(f"{S}/events?limit=2").json()[0]["event"]["blocks"][0]["text"]
    )


@pytest.mark.filterwarnings("ignore")
def test_schemathesis_finds_no_server_error(host):
    file = upload(host, b"words", "a.txt")
    say(host, "hello", receipts=[file["receipt"]])
    document = host.http.get("/openapi.json").json()
    del document["paths"]["/api/sessions/{id}/stream"]  # It never ends.
    document["paths"]["/api/sessions/{id}/tus/{upload}"]["patch"]["requestBody"]["content"] = {
        "application/octet-stream": {"schema": {"type": "string", "format": "binary"}}
    }  # It has no serialiser for tus's own type.
    api = schemathesis.openapi.from_dict(json.loads(json.dumps(document)))
    api.validate()
    checks = [
        schemathesis.checks.not_a_server_error,
        schemathesis.checks.response_schema_conformance,
    ]
    for operation in (found.ok() for found in api.get_all_operations()):
        slow = re.search("verify|checkpoints|/exports$|erasures", operation.path)

        @settings(max_examples=2 if slow else 16)
        @given(
            operation.as_strategy()
            | operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE),
            st.booleans(),
        )
        def attempt(case, real):
            known = {"id": "s", "attachment_id": file["attachment_id"]}
            if real and isinstance(case.path_parameters, dict):
                case.path_parameters |= {
                    k: v for k, v in known.items() if k in case.path_parameters
                }
            headers = {"authorization": f"Bearer {host.token}", "tus-resumable": "1.0.0"}
            case.call_and_validate(base_url=host.url, headers=headers, checks=checks)

        attempt()
    assert "unexpected" not in host.log.read_text()


def test_the_demo_does_not_answer_for_a_real_model(serve, session):
    host = serve("--demo")
    refused = host.http.post("/api/sessions/s/messages", json={"text": "hi"})
    assert (refused.status_code, "real model" in refused.json()["message"]) == (400, True)

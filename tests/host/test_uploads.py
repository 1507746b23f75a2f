import hashlib
import io
import os
import random
import shutil
import socket
import time

import pytest
from tusclient.client import TusClient

from tests.formats import use
from tests.host.calls import PART, TUS, S, begin, peak_memory, refused, say
from tests.samples import staged
from tests.waiting import eventually
from turnlog import errors
from turnlog.session.resumable import Resumables

DATA = random.Random(0).randbytes(5 * 2**20 + 7)


@pytest.fixture
def host(serve):
    host = serve("--tools", "read,subagent")
    host.http.post("/api/sessions", json={"id": "s"})
    return host


def objects(home):
    return list(home.glob("attachments/v1/file-objects/*/*"))


@pytest.mark.parametrize(
    ("token", "length", "status"), [("wrong", 10**9, b"401"), (None, 10**18, b"507")]
)
def test_a_wrong_token_or_a_size_that_would_fill_the_disk_is_refused_before_any_byte(
    home, host, token, length, status
):
    with begin(host, "POST", f"{S}/uploads", length, token) as connection:
        assert connection.recv(100).split()[1] == status
    assert staged(home) == []
    say(host, "the log can still be written")


def test_a_broken_upload_leaves_nothing(home, host):
    with begin(host, "POST", f"{S}/uploads?name=a", len(DATA)) as connection:
        connection.sendall(DATA[: 3 * 2**20])
        eventually(lambda: any(path.stat().st_size for path in staged(home)))
    eventually(lambda: not staged(home))
    assert (objects(home), host.http.get(S).json()["version"]) == ([], 1)


def test_a_huge_upload_takes_flat_memory_and_its_abort_leaves_nothing(home, host):
    if shutil.disk_usage(home).free < 3 * 2**30:
        pytest.skip("the host would refuse it, for want of room")
    host.http.post(f"{S}/uploads", content=DATA)
    before = peak_memory(host)
    with begin(host, "POST", f"{S}/uploads?name=a", int(2.19 * 2**30)) as connection:
        for _ in range(40):
            connection.sendall(DATA)
        eventually(lambda: sum(path.stat().st_size for path in staged(home)) > 38 * len(DATA))
    eventually(lambda: not staged(home))
    assert (peak_memory(host) - before < 64 * 2**20, len(objects(home))) == (True, 1)


def test_a_childs_session_takes_no_upload(host, provider):
    provider.script = [use("subagent", task="help")]
    say(host, "delegate")
    assert refused(host.http.post(f"{S}.1/uploads", content=b"x")) == (422, "ATTACHMENT_FAILED")
    assert host.http.post(f"{S}.1/tus", headers={**TUS, "upload-length": "1"}).status_code == 422


def test_the_official_tus_client_resumes_across_a_restart(home, serve, host):
    client = TusClient(f"{host.url}{S}/tus", headers={"authorization": f"Bearer {host.token}"})
    first = client.uploader(
        file_stream=io.BytesIO(DATA), chunk_size=2**20, metadata={"filename": "数据.bin"}
    )
    first.upload(stop_at=2 * 2**20)
    assert refused(host.http.get(first.url)) == (409, "UPLOAD_CONFLICT")
    host.process.kill()
    host.process.wait()

    host = serve(port=host.url.rpartition(":")[2])
    second = client.uploader(file_stream=io.BytesIO(DATA), chunk_size=2**20, url=first.url)
    assert second.offset == 2 * 2**20
    second.upload()
    done = host.http.get(first.url).json()
    assert (done["name"], done["attachment_id"]) == (
        "数据.bin",
        f"sha256:{hashlib.sha256(DATA).hexdigest()}",
    )
    assert host.http.head(first.url, headers=TUS).headers["upload-offset"] == str(len(DATA))
    assert sum(path.stat().st_size for path in (home / "uploads").iterdir()) < 1000
    say(host, "here", receipts=[done["receipt"]])
    assert host.http.get(f"{S}/attachments/{done['attachment_id']}").content == DATA


def test_a_broken_part_keeps_what_arrived_and_the_protocols_rules_hold(home, host):
    http = host.http
    assert "creation" in http.options(f"{S}/tus").headers["tus-extension"]
    assert http.post(f"{S}/tus", headers={"upload-length": "1"}).status_code == 412
    empty = http.post(f"{S}/tus", headers={**TUS, "upload-length": "0"}).headers["location"]
    assert http.get(empty).json()["bytes"] == 0

    url = http.post(f"{S}/tus", headers={**TUS, "upload-length": str(len(DATA))}).headers[
        "location"
    ]

    def offset():
        return int(http.head(url, headers=TUS).headers["upload-offset"])

    def patch(at, content, headers=PART):
        return http.patch(
            url, headers={**headers, "upload-offset": str(at)}, content=content
        ).status_code

    with begin(host, "PATCH", url, len(DATA), **PART, **{"upload-offset": 0}) as connection:
        connection.sendall(DATA[: 3 * 2**20])
        eventually(lambda: offset() > 0)
        eventually(lambda: patch(offset(), b"") == 204)  # It takes over from the silent one.
    with begin(
        host, "PATCH", url, len(DATA) - (at := offset()), **PART, **{"upload-offset": at}
    ) as connection:
        connection.sendall(DATA[at : at + 1000])
    eventually(lambda: offset() == at + 1000)
    assert (patch(1, b"x"), patch(offset(), b"x", TUS), patch(offset(), DATA)) == (409, 415, 413)
    http.post("/api/sessions", json={"id": "other"})
    assert http.head(url.replace(S, "/api/sessions/other"), headers=TUS).status_code == 404
    assert http.post(url, headers={**TUS, "x-http-method-override": "DELETE"}).status_code == 204
    assert http.head(url, headers=TUS).status_code == 404


def test_an_abandoned_upload_expires(tmp_path):
    resumables = Resumables(tmp_path)
    old, fresh = (resumables.create("s", "a", 10, "") for _ in range(2))
    for path in (tmp_path / "uploads").glob(f"{old.id}*"):
        os.utime(path, (0, time.time() - 25 * 3600))
    with pytest.raises(errors.TurnlogError, match="expired"):
        resumables.find("s", old.id)
    resumables.expire()
    assert {path.stem for path in (tmp_path / "uploads").iterdir()} == {fresh.id}


def test_a_malformed_upgrade_or_a_stalled_reader_holds_nothing_up(host):
    upgrade = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAM"}
    with socket.create_connection(("127.0.0.1", int(host.url.rpartition(":")[2]))) as connection:
        lines = ["GET /healthz HTTP/1.1", "host: localhost", *map(": ".join, upgrade.items())]
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        while connection.recv(4096):
            pass
    file = host.http.post(f"{S}/uploads", content=DATA * 6).json()
    with begin(host, "GET", f"{S}/attachments/{file['attachment_id']}", 0) as connection:
        assert connection.recv(12).endswith(b"200")
        host.process.terminate()
        assert host.process.wait(20) == 0

"""A real host answers any upload's head with a receipt or a coded refusal."""

import base64
import http.client
import json
import re
from contextlib import closing
from urllib.parse import quote

from tests.fuzz.mutations import mutated_bytes
from tests.host.calls import PART, TUS, S, peak_memory, say
from tests.samples import staged
from turnlog.host.refusals import STATUSES

ODD = [b"", b"-1", b"0", b"+4", b"4.0", b"1e3", b"nan", b"0x4", b"4, 4", b"null", b"\xb2", b"\xff"]
ODD += [b"9" * 18, b"9" * 19, b"9" * 5000, b"filename", b"filename =", b"name \xe9", b",, ,"]
ODD += [b"filename " + base64.b64encode(name) for name in (b"../\0\xff", b"a.png", b"x" * 5000)]
ODD += [b"DELETE", b"HEAD", b"PATCH", b"true", b"code", b"text/event-stream"]
OTHERS = ["upload-defer-length", "upload-concat", "x-http-method-override", "origin", "accept"]


def odd(rng, value):
    return rng.choice(ODD) if rng.random() < 0.6 else mutated_bytes(rng, value.encode())


def spoilt(rng, headers):
    """Only as far as HTTP itself allows."""
    name = rng.choice([*headers] * 4 + OTHERS)
    value = re.sub(rb"[\0\n\r\v\f]", b"", odd(rng, headers.get(name, ""))).strip()
    return {**headers, name: value}


def test_any_head_gets_a_receipt_or_a_coded_refusal(fuzz, serve, home):
    host = serve("--tools", "none")
    host.http.post("/api/sessions", json={"id": "s"})
    creation = {**TUS, "upload-length": "4", "upload-metadata": "filename YS50eHQ=,type YQ=="}

    def send(method, path, headers, body=b""):
        with closing(http.client.HTTPConnection(host.url.partition("//")[2], timeout=30)) as line:
            line.request(method, path, body, {"authorization": f"Bearer {host.token}", **headers})
            response = line.getresponse()
            answer = response.read()
        if response.status >= 400 and answer:
            code = json.loads(answer)["code"]
            assert {**STATUSES, "WRONG_METHOD": 405}.get(code) == response.status, (answer, headers)
        assert response.status < 500 or response.status == 507, headers
        return response

    def attempt(rng):
        if rng.random() < 0.3:
            key = rng.choice(["name", "name", "reader", "as_file"])
            path, headers = f"{S}/uploads?{key}={quote(odd(rng, 'a.txt'))}", {"content-type": "a/b"}
            return send("POST", path, spoilt(rng, headers), b"data").status
        at_creation = rng.random() < 0.6
        response = send("POST", f"{S}/tus", spoilt(rng, creation) if at_creation else creation)
        if url := response.getheader("location"):
            part = {**PART, "upload-offset": "0"}
            response = send("PATCH", url, part if at_creation else spoilt(rng, part), b"data")
            send("HEAD", url, TUS)
            send("GET", url, {})
        return response.status

    before = peak_memory(host)
    assert fuzz(200, attempt) >= {201, 204, 400, 412, 415}
    assert peak_memory(host) - before < 128 * 2**20
    say(host, "still there")
    assert (staged(home), host.http.get("/api/verify").json()["failures"]) == ([], [])
    assert "Traceback" not in host.log.read_text()

"""No body is refused: however it is cut, its pieces give the same bytes back."""

import base64
import hashlib
import json

import httpx2
import pytest

from tests.fuzz.caps import capped
from tests.fuzz.mutations import mutated_bytes, mutated_json
from turnlog.integrations.http import RecordingTransport
from turnlog.projections.recording.splitting import segments, stretches

FILE = bytes(range(256)) * 2
IMAGE = {"url": f"data:image/png;base64,{base64.b64encode(FILE).decode()}"}
CALL = {"id": "a", "function": {"name": "f", "arguments": '{"a": [1, 2]}'}}
REQUEST = {
    "model": "m",
    "stop": ["a: [", "]"],
    "messages": [
        {"role": "system", "content": "Be brief, and quote nothing."},
        {"role": "user", "content": [{"type": "image_url", "image_url": IMAGE}]},
        {"role": "assistant", "tool_calls": [CALL]},
    ],
    "config": {"contents": [{"data": base64.urlsafe_b64encode(FILE * 7).decode()}, {"a": 1}]},
}
FORM = b'--edge\r\nContent-Disposition: form-data; filename="a"\r\nA: b\r\n\r\n%b\r\n' % FILE
MIB = 2**20


def spoilt(rng):
    match rng.randrange(5):
        case 0:
            return mutated_bytes(rng, FORM * 2 + b"--edge--\r\n")
        case 1:
            return mutated_bytes(rng, json.dumps(REQUEST).encode())
        case 2:
            return with_odd_keys(rng)
    return mutated_json(rng, REQUEST).encode()


def with_odd_keys(rng):
    """Keys that repeat, or that look like the values near them."""
    element = '{"role":"user","content":"long enough"}'
    values = ["1", "[]", f"[{element}]", f"[{element},{element}]", f"[{element}, 1]", '"["']
    keys = ["a", "b", ":1", *(f":{value}" for value in values)]
    members = [f"{json.dumps(rng.choice(keys))}:{rng.choice(values)}" for _ in range(5)]
    return f"{{{','.join(members)}}}".encode()


def rejoined(body):
    """The body from its pieces, and whether it was cut and had files taken out."""
    objects = {}

    def store(content):
        objects[object_id := f"sha256:{hashlib.sha256(content).hexdigest()}"] = content
        return object_id

    cut = stretches(body)
    found = [segment for stretch in cut for segment in segments(stretch, store)]
    whole = b"".join(s if isinstance(s, bytes) else s.encode(objects[s.object]) for s in found)
    return whole, (len(cut) > 1, bool(objects))


def test_the_pieces_of_any_body_join_to_that_body(fuzz):
    def attempt(rng):
        whole, outcome = rejoined(body := spoilt(rng))
        assert whole == body
        return outcome

    assert len(fuzz(3000, attempt)) == 4


def test_any_body_is_sent_unchanged_and_rebuilds(fuzz, store):
    echo = httpx2.MockTransport(lambda request: httpx2.Response(200, content=request.content))

    def attempt(rng):
        name, bodies = rng.randbytes(8).hex(), [spoilt(rng) for _ in range(3)]
        with httpx2.Client(transport=RecordingTransport(store, name, echo)) as client:
            for body in bodies:
                url = "http://model.invalid/v1/chat/completions"
                assert client.post(url, content=body).content == body
        assert [store.request(name, number).body for number in (1, 2, 3)] == bodies
        assert store.verify(name).failures == []
        return len(stretches(bodies[0])) > 1

    assert fuzz(40, attempt) == {True, False}


@pytest.mark.parametrize(
    ("start", "repeated", "end"),
    [
        (b"", b"[", b""),
        (b"", b'{"a":', b""),
        (b"[", b"0,", b"0]"),
        (b"{", b'":":0,', b'"a":0}'),
        (b'{"a":"', b"\\ud800", b'"}'),
        (b'{"data":"', b"A", b"!"),
        (b"", b";base64," + b"A" * 64, b""),
        (b"--e\r\n", b'filename="\r\n', b"\r\n--e"),
        (b"--e", b"\r\n--e" + b'filename="' * 100, b""),
    ],
    ids=range(9),
)
def test_a_body_that_only_repeats_itself_stays_within_the_caps(start, repeated, end):
    body = start + repeated * (2 * MIB // len(repeated)) + end
    with capped():
        assert rejoined(body)[0] == body

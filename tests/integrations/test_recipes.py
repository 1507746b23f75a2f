"""Any bodies rebuild exactly, and take room in proportion to what is new in them."""

import base64
import json
import random
import tempfile

import httpx2
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.integrations.sdks import poster, requests
from tests.samples import sql
from turnlog import Store
from turnlog.integrations.http import ReplayTransport
from turnlog.projections.recording import splitting

_space = st.sampled_from(["", "", "", " ", "\n\t "])
_near_base64 = st.builds(
    lambda start, data, encode, end: f'"{start}{encode(data).decode()[: end or None]}"',
    st.sampled_from(["", "data:image/png;base64,"]),
    st.binary(min_size=48, max_size=60),
    st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]),
    st.integers(-3, 0),
)
_keys = st.sampled_from(['"messages"', '"data"', '"role"', '"a:[{"', '":"', '"\\u0061"', '"a"'])
_leaves = _near_base64 | st.text().map(json.dumps)
_leaves |= st.sampled_from(["1.0e0", "NaN", "null", '"\\ud83d"', f'"{"long " * 900}"', "[]", "{}"])
_leaves |= st.sampled_from(["A" * 66 + "B=", "-+" * 32]).map('{{"data":"{}"}}'.format)


def _nest(values):
    padded = st.tuples(_space, values, _space).map("".join)
    members = st.lists(st.tuples(_space, _keys, _space, st.just(":"), padded).map("".join))
    return members.map(",".join).map("{{{}}}".format) | st.lists(padded).map(",".join).map(
        "[{}]".format
    )


_json = _nest(st.recursive(_leaves, _nest, max_leaves=6)).map(str.encode)
_FORM = b'--b\r\nname="f"; filename="a"\r\n\r\n%b\r\n--b--\r\n'
_bodies = _json | st.binary() | st.binary(max_size=9).map(lambda data: _FORM % (data * 99))
_bodies |= st.builds(
    lambda b, at, new: b[:at] + new + b[at + 1 :], _json, st.integers(0), st.binary()
)

# The parser gives the key's second value, and the search for that finds the longer first one.
_ELEMENT = b'{"k":"%b"}' % (b"x" * 30)
MISLEADING = b'{"a":[%b,%b%b],"a":[%b, %b]}' % (_ELEMENT, b" " * 50, *[_ELEMENT] * 3)


@settings(max_examples=150)
@given(_bodies)
@example(MISLEADING)
@example(b'{"a":[%b],"b":[{"c":"%b"}],"a":0}' % (b" " * 99, b"c" * 99))
@example(b"[" * 100_000)
def test_stretches_are_the_body(body):
    assert b"".join(splitting.stretches(body)) == body


@settings(max_examples=40)
@given(st.lists(_bodies, min_size=1, max_size=4), st.lists(st.integers(0, 3), min_size=1))
def test_any_bytes_in_any_sequence_rebuild_and_play_back(bodies, order):
    sent = [bodies[index % len(bodies)] for index in order]
    with tempfile.TemporaryDirectory() as home:
        for half in (sent[: len(sent) // 2], sent[len(sent) // 2 :]):
            with Store(home) as store:
                post = poster(store, answer=lambda r: httpx2.Response(200, content=r.content))
                for body in half:
                    post(content=body)
        with Store(home) as store:
            assert requests(store) == sent
            assert store.verify().failures == []
            assert len([*store.session("s").transcript()]) == 1 + 2 * len(sent)
            assert (store.diff("s", 1, len(sent)).relation == "same") == (sent[0] == sent[-1])
            http = httpx2.Client(transport=ReplayTransport(store, "s"))
            assert [http.post(post.args[0], content=body).content for body in sent] == sent


def test_text_too_long_for_a_part_is_an_object(store, monkeypatch):
    monkeypatch.setattr(splitting, "LARGEST_LITERAL", 1000)
    poster(store)(content=(body := b"text " * 300))
    assert [store.objects.read(o.id) for o in store.objects.stored()] == [body] == requests(store)


def changing_prompt(history, _):
    return [{"role": "system", "content": f"It is call {len(history)}."}, *history]


def sliding_window(history, _):
    return history[-101:]


def interleaved(history, call):
    return [message for at, message in enumerate(history) if at // 2 % 3 == call % 3]


def moving_mark(history, _):
    block = {"type": "text", "text": history[-1]["content"], "cache_control": {"type": "ephemeral"}}
    return [*history[:-1], {"role": "user", "content": [block]}]


@pytest.mark.parametrize("shape", [changing_prompt, sliding_window, interleaved, moving_mark])
@pytest.mark.parametrize("spelling", [{"separators": (",", ":")}, {"indent": 1}], ids=str)
def test_storage_is_linear(home, shape, spelling):
    """In three runs of the program, so the later ones start from a snapshot."""
    noise, history, sizes = random.Random(0), [], [0]
    for run in range(3):
        with Store(home) as store:
            post = poster(store)
            for call in range(70 * run, 70 * run + 70):
                history.append({"role": "user", "content": noise.randbytes(20).hex()})
                body = json.dumps({"messages": shape(history, call), "model": "m"}, **spelling)
                post(content=body)
                history.append({"role": "assistant", "content": noise.randbytes(20).hex()})
            assert store.request("s", call + 1).body == body.encode()
        query = "SELECT sum(length(state)) FROM events WHERE topic = 'request/recorded'"
        sizes.append(sql(home, query)[0][0])
    assert sizes[3] - sizes[2] < 1.1 * (sizes[2] - sizes[1]) < 70 * 900
    with Store(home) as store:
        post = poster(store)
        post(content=body)
        assert len([*store.history("s").read()][-2].parts) == 2  # No piece is new.
        assert store.verify().failures == []

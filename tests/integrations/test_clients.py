"""The official SDKs, with and without a recording transport."""

import subprocess
import sys

import pytest

from tests.integrations.sdks import (
    KEY,
    MODES,
    SDKS,
    UNCLOSED_BY_OTHERS,
    ask,
    requests,
    responses,
    talk,
    transport,
)
from tests.integrations.server import Reply, error
from tests.samples import traces
from turnlog.integrations.http import ReplayTransport

pytestmark = UNCLOSED_BY_OTHERS

# google-genai runs on asyncio alone.
CLIENTS = [(sdk, mode) for sdk in SDKS for mode in MODES if (sdk, mode) != ("gemini", "trio")]


@pytest.fixture(params=CLIENTS, ids="-".join)
def compare(request, store, server):
    """Asks without us, with us, and of the recording. All three must look the same."""
    sdk, mode = request.param

    def compare(*script, **options):
        seen, sent = [], []
        for recording in (None, store):
            server.script[:] = script
            for log in (server.bodies, server.headers, server.sent):
                log.clear()
            seen.append(ask(sdk, mode, transport(mode, recording), server.origin, **options))
            sent.append(([*server.bodies], [_steady(headers) for headers in server.headers]))
        replay = ReplayTransport(store, "s")
        assert seen[0] == seen[1] == ask(sdk, mode, replay, server.origin, **options)
        assert sent[0] == sent[1]
        assert requests(store) == server.bodies
        assert (replay.unused, replay.mismatches) == ([], [])
        assert traces(store.home, KEY.encode()) == []
        return seen[1]

    return compare


@pytest.fixture(autouse=True)
def _same_ids(monkeypatch):
    monkeypatch.setattr("tests.formats._numbers", iter(int, 1))


def _steady(headers):
    return [(name, value) for name, value in headers.items() if name.lower() != "idempotency-key"]


@pytest.mark.parametrize("gzip", [False, True], ids=["plain", "gzip"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
def test_a_call_is_recorded_exactly_and_unchanged(compare, store, server, stream, gzip):
    server.gzip = gzip
    assert "Hello" in str(compare(stream=stream))
    [(response, body)] = responses(store)
    assert (response.status, body) == (200, server.sent[0])
    assert talk(store)[-2:] == ["user: Hi 😀", "assistant: Hello, wörld"]


def test_each_retry_is_an_attempt_of_its_own(compare, store):
    soon = {"retry-after-ms": "1"}
    assert "Hello" in str(compare(error(429, **soon), error(503, **soon), retries=2))
    assert [(r.request, r.status) for r, _ in responses(store)] == [(1, 429), (2, 503), (3, 200)]
    assert talk(store).count("user: Hi 😀") == 1
    assert store.verify().ok


def test_a_refusal_reaches_the_caller(compare, store):
    [(_, message)] = compare(error(400, "too long"))
    [(response, body)] = responses(store)
    assert "too long" in message
    assert (response.status, response.ending, b"too long" in body) == (400, "complete", True)


def test_a_server_that_hangs_up_is_recorded(compare, store):
    compare(Reply([None], status=None))
    [(response, _)] = responses(store)
    assert (response.status, response.error) == (None, "RemoteProtocolError")


def test_a_timeout_is_recorded(compare, store, server):
    compare(Reply([server.release], status=None), timeout=0.05)
    [(response, _)] = responses(store)
    assert (response.ending, response.error) == ("failed", "ReadTimeout")


def test_a_broken_stream_is_recorded_as_far_as_it_got(compare, store, server):
    server.gzip = True
    server.edit = lambda chunks: [None if c is server.release else c for c in server.stall(chunks)]
    seen = compare(stream=True)
    [(response, _)] = responses(store)
    assert issubclass(seen[-1][0], Exception)
    assert (response.ending, response.error) == ("failed", "RemoteProtocolError")
    assert talk(store)[-1] == "assistant: Hello,"


def test_a_body_that_cannot_be_decompressed_fails_again_when_played_back(compare, store):
    compare(Reply([b"not gzip at all"], headers={"content-encoding": "gzip"}))
    [(response, _)] = responses(store)
    assert (response.ending, response.error) == ("failed", "DecodingError")


@pytest.mark.parametrize(("sdk", "mode"), CLIENTS)
def test_a_stream_is_not_held_back(store, server, sdk, mode):
    def each(event):
        if "Hello" in str(event):
            server.release.set()

    server.edit = server.stall
    seen = ask(sdk, mode, transport(mode, store), server.origin, True, each, timeout=5)
    assert "wörld" in str(seen)


def test_the_command_gives_the_bytes_that_the_server_got(store, server, cli):
    ask("anthropic", "sync", transport("sync", store), server.origin)
    assert [cli("request", "s", 1).stdout] == server.bodies


def test_recording_needs_none_of_the_sdks():
    program = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["openai", "anthropic", "google", "agents", "pytest"]))
        import turnlog, turnlog.integrations.http
        print(turnlog.Store.__name__, *turnlog.integrations.http.__all__[1:2])
    """
    assert subprocess.check_output([sys.executable, "-c", program]) == b"Store RecordingTransport\n"

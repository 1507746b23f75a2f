"""Whatever a provider sends, it is a reply or a `ProviderError`, and the next message works."""

import gc
import itertools
import json

import httpx2
import pytest

from tests.formats import Chat, Messages, Responses, Say, refusal
from tests.fuzz.caps import capped
from tests.fuzz.mutations import mutated_bytes, mutated_json
from tests.provider import chunk
from tests.samples import picture
from turnlog import Agent, Model, errors
from turnlog.projections.replies import REPLIES
from turnlog.sessions import payloads

WIRES = {"openai-chat": Chat(), "openai-responses": Responses(), "anthropic": Messages()}
WHOLE = {
    "openai-chat": {
        "choices": [
            {
                "message": {
                    "content": [{"text": "Hello"}],
                    "reasoning_details": [{"index": 0, "type": "text", "text": "Hm"}],
                    "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": {"n": 1}}}],
                }
            }
        ]
    },
    "openai-responses": {
        "status": "incomplete",
        "incomplete_details": {"reason": "content_filter"},
        "output": [{"type": "message", "content": [{"refusal": "No"}]}, {"type": "reasoning"}],
    },
    "anthropic": {
        "type": "message",
        "stop_reason": "end_turn",
        "content": [{"type": "text", "text": "Hello", "citations": []}, {"type": "other"}],
    },
}
REFUSALS = ["messages.0.content.1: bad image", "prompt is too long", "invalid signature", "no"]
WAITS = ["0", "-1", "nan", "inf", "1e400", "9" * 400, "soon", "Mon, 1 Jan 99999999999 0:0 +9999"]
STREAM = {"content-type": "text/event-stream"}

# When httpx2 refuses an event as too large, it leaves its own generators to the collector.
LEAKS = pytest.mark.filterwarnings("ignore:Async generator 'httpx2:ResourceWarning")

each_format = pytest.mark.parametrize("name", WIRES)


def sound(name, say):
    events = WIRES[name].stream(say, {"model": "m", "messages": []})
    return [event for event in events if isinstance(event, dict)]


def spoilt(rng, name):
    """The documents of one reply."""
    if rng.random() < 0.25:
        return [mutated_json(rng, WHOLE[name])]
    events = sound(name, Say("Hello", [("f", {"n": 1}), ("g", {})], thinking="Hm"))
    documents, at = [*map(json.dumps, events)], rng.randrange(len(events))
    documents[at] = mutated_json(rng, events[at])
    if rng.random() < 0.3:
        documents.insert(rng.randrange(len(events)), rng.choice(documents))
    return documents


def framed(documents):
    return "".join(f"data: {document}\n\n" for document in documents).encode()


def agent_hearing(name, responses):
    """It gets those that are in the list, and then sound ones."""

    def respond(_):
        fine = framed(map(json.dumps, sound(name, Say("fine"))))
        status, headers, chunks = responses.pop(0) if responses else (200, STREAM, [fine])
        return httpx2.Response(status, headers=headers, stream=Arriving(chunks))

    transport = httpx2.MockTransport(respond)
    return Agent(
        Model("m", "http://model.invalid", provider=name, retries=0, transport=transport), tools=[]
    )


class Arriving(httpx2.AsyncByteStream):
    def __init__(self, chunks):
        self._chunks = iter(chunks)

    def __aiter__(self):
        return self

    async def __anext__(self):
        for data in self._chunks:
            return data
        raise StopAsyncIteration

    async def aclose(self):
        self._chunks = ()


@each_format
def test_what_a_reader_makes_of_a_spoilt_reply_can_be_logged(fuzz, name):
    def attempt(rng):
        reply = REPLIES[name]()
        try:
            for document in spoilt(rng, name):
                reply.feed(document)
            message, outcome = reply.finished(), "read"
        except errors.ProviderError:
            message, outcome = reply.so_far("failed"), "refused"
        if message:
            assert payloads.admit(message)[0].text == message.text
        return outcome

    assert fuzz(1500, attempt) == {"read", "refused"}


@each_format
def test_after_a_spoilt_response_the_next_message_works(fuzz, store, name):
    responses, image = [], store.attach(picture())
    agent = agent_hearing(name, responses)

    def attempt(rng):
        status, headers, body = 200, dict(STREAM), framed(documents := spoilt(rng, name))
        match rng.randrange(5):
            case 0:
                body = mutated_bytes(rng, body)
            case 1:
                charset = rng.choice(["utf-8", "utf-16", "utf-7", "hex", "idna", "none"])
                headers["content-type"] = f"application/json; charset={charset}"
                body = documents[0].encode()
            case 2:
                status = rng.choice([204, 302, 400, 400, 413, 429, 500, 999])
                headers[rng.choice(["retry-after", "retry-after-ms"])] = rng.choice(WAITS)
                body = mutated_json(rng, refusal(rng.choice(REFUSALS))[1]).encode()
        if rng.random() < 0.05:
            headers["content-encoding"] = rng.choice(["gzip", "deflate", "zstd"])
        cut = rng.randint(0, len(body))
        responses[:] = [(status, headers, [body[:cut], body[cut:]])]
        session, outcome = store.session(rng.randbytes(8).hex()), "answered"
        try:
            agent.run_sync(session, "first", [image])
        except errors.ProviderError:
            outcome = "failed"
        assert agent.run_sync(store.session(session.name), "second").text == "fine"
        assert store.verify(session.name).failures == []
        return outcome

    assert fuzz(40, attempt) == {"answered", "failed"}


@pytest.mark.parametrize(
    ("status", "headers", "data"),
    [
        (200, {}, b" " * 2**20),
        pytest.param(200, STREAM, b"x" * 2**20, marks=LEAKS),
        (200, STREAM, framed([json.dumps(chunk(content="x" * 2**20))])),
        (500, {}, b"x" * 2**20),
    ],
    ids=["body", "event", "stream", "error"],
)
def test_a_flood_is_given_up_before_its_end(session, monkeypatch, status, headers, data):
    monkeypatch.setattr("turnlog.runtime.client._MAX_REPLY_BYTES", 8 * 2**20)
    monkeypatch.setattr("turnlog.runtime.client._MAX_EVENT_BYTES", 4 * 2**20)
    flood = itertools.repeat(data, 10)
    agent = agent_hearing("openai-chat", [(status, headers, flood)])
    with capped(), pytest.raises(errors.ProviderError):
        agent.run_sync(session, "first")
    gc.collect()
    assert list(flood)
    assert agent.run_sync(session, "second").text == "fine"


def test_a_block_of_very_many_citations_is_read_in_linear_time():
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "other"}}
    delta = {"type": "citations_delta", "citation": 1}
    reply, more = (
        REPLIES["anthropic"](),
        {"type": "content_block_delta", "index": 0, "delta": delta},
    )
    with capped():
        for document in [json.dumps(start), *[json.dumps(more)] * 150_000]:
            reply.feed(document)
    assert json.loads(bytes(reply.so_far("failed").blocks[0].data))["citations"] == [1] * 150_000

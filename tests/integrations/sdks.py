"""One way to ask each official SDK a question, and to look at what was recorded."""

import asyncio
import ssl
from functools import partial

import anthropic
import httpx2
import openai
import pytest
import trio
from google import genai

from turnlog.integrations.http import AsyncRecordingTransport, RecordingTransport
from turnlog.projections import recipes
from turnlog.sessions.blocks import TextBlock, ToolCall

KEY = "sk-test-4f9a/Zq7+unguessable"
SDKS = ["chat", "responses", "anthropic", "gemini"]
MODES = ["sync", "asyncio", "trio"]
REFUSE_WRITES = "CREATE TRIGGER no BEFORE INSERT ON events BEGIN SELECT json('bad'); END"
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Never used, and quicker to make than the default.

# On trio, these leave generators of their own open if a stream is not read to its end, with or
# without us. One of ours that is left open still fails the test.
UNCLOSED_BY_OTHERS = pytest.mark.filterwarnings(
    "ignore:Async generator 'httpcore2", "ignore:Async generator 'anthropic"
)


def transport(mode, store=None, session="s"):
    """With no store, it records nothing."""
    if mode == "sync":
        plain, recording = httpx2.HTTPTransport(verify=TLS), RecordingTransport
    else:
        plain, recording = httpx2.AsyncHTTPTransport(verify=TLS), AsyncRecordingTransport
    return recording(store, session, plain) if store else plain


def client_of(sdk, http, origin, retries=0, timeout=20):
    is_async = isinstance(http, httpx2.AsyncClient)
    if sdk == "gemini":
        options = {"base_url": origin, "timeout": int(timeout * 1000)}
        options |= {"httpx_async_client" if is_async else "httpx_client": http}
        options |= {
            "client_args": {"verify": TLS},
            "async_client_args": {"verify": TLS, "ssl": TLS},
        }
        options |= {"retry_options": {"attempts": retries + 1, "initial_delay": 0.001}}
        options["retry_options"] |= {"max_delay": 0.001}
        return genai.Client(api_key=KEY, vertexai=False, http_options=options)
    if sdk == "anthropic":
        kind, url = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic, origin
    else:
        kind, url = openai.AsyncOpenAI if is_async else openai.OpenAI, f"{origin}/v1"
    return kind(api_key=KEY, base_url=url, http_client=http, max_retries=retries, timeout=timeout)


def question(sdk, client, stream, text="Hi 😀", is_async=False):
    messages = [{"role": "user", "content": text}]
    if sdk == "gemini":
        models = client.aio.models if is_async else client.models
        create = models.generate_content_stream if stream else models.generate_content
        return create(model="m", contents=text)
    if sdk == "anthropic":
        return client.messages.create(model="m", max_tokens=9, messages=messages, stream=stream)
    if sdk == "chat":
        return client.chat.completions.create(model="m", messages=messages, stream=stream)
    return client.responses.create(model="m", input=messages, stream=stream)


def run(mode, function, *arguments):
    if mode == "trio":
        return trio.run(function, *arguments)
    return asyncio.run(function(*arguments))


def ask(sdk, mode, through, origin, stream=False, each=lambda _: None, **options):
    """All that the caller sees: each object that it is given, and then any error."""
    seen = []

    def see(thing):
        fields = thing.model_dump(warnings=False, exclude={"sdk_http_response"})
        seen.append(fields)
        each(fields)

    async def asking():
        async with httpx2.AsyncClient(transport=through) as http:
            client = client_of(sdk, http, origin, **options)
            answer = await question(sdk, client, stream, is_async=True)
            if not stream:
                return see(answer)
            async for event in answer:
                see(event)
        return None

    try:
        if mode == "sync":
            with httpx2.Client(transport=through) as http:
                answer = question(sdk, _client := client_of(sdk, http, origin, **options), stream)
                for event in answer if stream else [answer]:
                    see(event)
        else:
            run(mode, asking)
    except Exception as error:
        seen.append((type(error), str(error)))
    return seen


def poster(store, session="s", answer=lambda _: httpx2.Response(200, json={})):
    """Posts through a recording transport to a function."""
    http = httpx2.Client(transport=RecordingTransport(store, session, httpx2.MockTransport(answer)))
    return partial(http.post, "http://127.0.0.1/v1/chat/completions")


def requests(store, session="s"):
    count = store.session(session, create=False).requests
    return [store.request(session, number).body for number in range(1, count + 1)]


def entries(store, event_type, session="s"):
    return [e for e in store.session(session, create=False).transcript() if e.type == event_type]


def responses(store, session="s"):
    """Each event, with a body that has no file in it."""
    found = [r for r in store.history(session).read() if r.type == "response/recorded"]
    return [(r.event, b"".join(recipes.unpack_piece(r.parts[1]).segments)) for r in found]


def talk(store, session="s", types=("request/recorded", "response/recorded")):
    """What the transcript makes out, as a line for each message."""

    def words(block):
        if isinstance(block, ToolCall):
            return f"{block.name}({block.arguments})"
        return block.text if isinstance(block, TextBlock) else f"<{block.name or block.media_type}>"

    return [
        f"{said.role}: {' '.join(map(words, said.blocks))}"
        for entry in store.session(session, create=False).transcript()
        if entry.type in types
        for said in entry.said
    ]

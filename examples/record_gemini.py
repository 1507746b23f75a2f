"""Record a call of the Google Gen AI SDK, and play it back with no network.

For the real provider, leave out FAKE and give your own key and model.

It prints:

    live: Hello!
    offline: Hello!
"""

import tempfile

import httpx2
from google import genai

from turnlog import Store
from turnlog.integrations.http import RecordingTransport, ReplayTransport


def provider(request: httpx2.Request) -> httpx2.Response:
    content = {"role": "model", "parts": [{"text": "Hello!"}]}
    return httpx2.Response(200, json={"candidates": [{"content": content}]})


FAKE = httpx2.MockTransport(provider)


def greet(transport: httpx2.BaseTransport) -> str | None:
    options = {"httpx_client": httpx2.Client(transport=transport)}
    with genai.Client(api_key="none", vertexai=False, http_options=options) as client:
        return client.models.generate_content(model="my-model", contents="Hi").text


with tempfile.TemporaryDirectory() as home, Store(home) as store:
    print("live:", greet(RecordingTransport(store, "support", FAKE)))
    print("offline:", greet(ReplayTransport(store, "support")))

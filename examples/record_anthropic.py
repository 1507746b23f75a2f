"""Record the Anthropic SDK's calls for two users on one client, and explain a cache miss.

For the real provider, leave out FAKE and give your own key and model.

It prints:

    requests: {'ann': 2, 'bob': 1}
    the program changed the system prompt
"""

import tempfile

import anthropic
import httpx2

from turnlog import Store
from turnlog.integrations.http import RecordingTransport, in_session


def provider(request: httpx2.Request) -> httpx2.Response:
    content = [{"type": "text", "text": "Hello!"}]
    return httpx2.Response(200, json={"type": "message", "role": "assistant", "content": content})


FAKE = httpx2.MockTransport(provider)

with tempfile.TemporaryDirectory() as home, Store(home) as store:
    transport = RecordingTransport(store, transport=FAKE)
    client = anthropic.Anthropic(api_key="none", http_client=httpx2.Client(transport=transport))
    for user, time in [("ann", "9:00"), ("bob", "9:01"), ("ann", "9:02")]:
        with in_session(user):
            client.messages.create(
                model="my-model",
                max_tokens=100,
                system=f"The time is {time}.",
                messages=[{"role": "user", "content": "Hi"}],
            )

    print("requests:", {user: store.session(user).requests for user in ("ann", "bob")})
    print(store.diff("ann", 1, 2).cause.reason)

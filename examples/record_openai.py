"""Record the OpenAI SDK's calls, and get back the bytes that it sent.

For the real provider, leave out FAKE and give your own key and model.

It prints:

    Hello!
    {"model":"my-model","messages":[{"role":"user","content":"Hi"}]}
    verified: True
"""

import tempfile

import httpx2
import openai

from turnlog import Store
from turnlog.integrations.http import RecordingTransport


def provider(request: httpx2.Request) -> httpx2.Response:
    message = {"role": "assistant", "content": "Hello!"}
    return httpx2.Response(200, json={"choices": [{"message": message}]})


FAKE = httpx2.MockTransport(provider)

with tempfile.TemporaryDirectory() as home, Store(home) as store:
    transport = RecordingTransport(store, "support", FAKE)
    client = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))
    messages = [{"role": "user", "content": "Hi"}]
    reply = client.chat.completions.create(model="my-model", messages=messages)
    print(reply.choices[0].message.content)

    print(store.request("support", 1).body.decode())
    print("verified:", store.verify().ok)

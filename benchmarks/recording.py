"""What `RecordingTransport` costs the official OpenAI client, in time and on disk.

The provider is a function that answers at once. The SDK's own time runs from the call until its
transport has the request. What recording adds is the whole call with it, less the call without.
"""

import base64
import random
import time

import httpx2
import openai

from benchmarks.harness import Row, items, medians, megabytes, scratch, timed, within
from benchmarks.texts import messages
from turnlog import Store
from turnlog.integrations.http import RecordingTransport

REQUESTS = 300
IMAGE_BYTES = 50_000


class Provider(httpx2.BaseTransport):
    reply, reached, received = "ok", 0.0, 0

    def handle_request(self, request):
        self.reached = time.perf_counter()
        self.received += len(request.content)
        choice = {"index": 0, "message": {"role": "assistant", "content": self.reply}}
        usage = {"prompt_tokens": len(request.content) // 4, "completion_tokens": 250}
        return httpx2.Response(200, json={"choices": [choice], "usage": usage})


def client_on(transport):
    return openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))


def time_added():
    provider, history, more = Provider(), items(messages(1000)), iter(messages(1200)[1000:])

    def call(client):
        return timed(lambda: client.chat.completions.create(model="m", messages=history))

    def building():
        history.append({"role": "user", "content": next(more)})
        start = time.perf_counter()
        plain.chat.completions.create(model="m", messages=history)
        return provider.reached - start

    with scratch() as home, Store(home) as store:
        plain, recorded = client_on(provider), client_on(RecordingTransport(store, "s", provider))
        built, without, with_it = medians(31, building, lambda: call(plain), lambda: call(recorded))
    path = "Recording a call with a 1 MB history, against the SDK's time to build it"
    return within(path, with_it - without, built, 1)


def disk():
    provider, texts = Provider(), messages(2 * REQUESTS)
    image = base64.b64encode(random.Random(0).randbytes(IMAGE_BYTES)).decode()
    part = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{image}"}}
    history = [{"role": "user", "content": [part]}]
    with scratch() as home:
        with Store(home) as store:
            client = client_on(RecordingTransport(store, "s", provider))
            for number in range(REQUESTS):
                system = {"role": "system", "content": f"You are helpful. This is call {number}."}
                history.append({"role": "user", "content": texts[2 * number]})
                provider.reply = texts[2 * number + 1]
                client.chat.completions.create(model="m", messages=[system, *history])
                history.append({"role": "assistant", "content": provider.reply})
            assert store.verify().passed["recipe"] == REQUESTS
        size = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
    ratio = provider.received / size
    path = f"Disk for {REQUESTS} growing requests, against their bodies"
    return Row(
        path, megabytes(size), megabytes(provider.received), f"{ratio:.0f}x", "70x", ratio >= 70
    )


def run():
    yield time_added()
    yield disk()

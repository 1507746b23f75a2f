import base64
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import anyio
import httpx2
import pytest

from tests.formats import Say, use
from tests.integrations.sdks import (
    MODES,
    REFUSE_WRITES,
    ask,
    client_of,
    entries,
    poster,
    question,
    requests,
    responses,
    run,
    talk,
    transport,
)
from tests.integrations.server import Reply
from tests.samples import picture, sql
from turnlog import Agent, Store, errors
from turnlog.integrations.http import (
    AsyncRecordingTransport,
    RecordingTransport,
    ReplayTransport,
    in_session,
)

NOISE = random.Random(0).randbytes(3000)


def test_a_request_is_durable_before_it_leaves(home, store, server):
    def look(_):
        with Store(home) as other:
            return Say(f"found {requests(other) == server.bodies}")

    server.script = [look]
    assert "found True" in str(ask("chat", "sync", transport("sync", store), server.origin))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fault", ["refused write", "closed store", "no session"])
def test_a_request_that_cannot_be_logged_is_not_sent(home, store, server, mode, fault):
    store.session("s")
    through = transport(mode, store, None if fault == "no session" else "s")
    if fault == "refused write":
        sql(home, REFUSE_WRITES)
    elif fault == "closed store":
        store.close()

    async def get():
        async with httpx2.AsyncClient(transport=through) as http:
            await http.get(server.url)

    with pytest.raises(errors.TurnlogError):
        httpx2.Client(transport=through).get(server.url) if mode == "sync" else run(mode, get)
    assert server.bodies == []


@pytest.mark.parametrize("mode", MODES)
def test_one_client_serves_many_sessions_at_once(store, server, mode, monkeypatch):
    monkeypatch.setattr("turnlog.integrations.recording.KEPT_OPEN", 2)
    server.otherwise = lambda request: Say(f"to {request['messages'][0]['content']}")
    names = [f"user {number % 6}" for number in range(18)]

    def call(client, name):
        with in_session(name):
            list(question("chat", client, True, name))

    async def call_async(client, name):
        with in_session(name):
            await question("chat", client, False, name)

    async def main():
        async with (
            httpx2.AsyncClient(transport=transport(mode, store)) as http,
            anyio.create_task_group() as tasks,
        ):
            for name in names:
                tasks.start_soon(call_async, client_of("chat", http, server.origin), name)

    if mode == "sync":
        with httpx2.Client(transport=transport(mode, store)) as http, ThreadPoolExecutor(9) as pool:
            list(pool.map(call, [client_of("chat", http, server.origin)] * 18, names))
    else:
        run(mode, main)
    assert {info.name for info in store.sessions()} == {*names}
    for name in {*names}:
        assert {*talk(store, name)} == {"model: m", f"user: {name}", f"assistant: to {name}"}
        assert sorted(response.request for response, _ in responses(store, name)) == [1, 2, 3]
    assert store.verify().ok


def test_processes_share_a_session(home, store):
    program = """if True:
        import sys, httpx2
        from turnlog import Store
        from turnlog.integrations.http import RecordingTransport
        echo = httpx2.MockTransport(lambda request: httpx2.Response(200, content=request.content))
        with Store(sys.argv[1]) as store:
            http, messages = httpx2.Client(transport=RecordingTransport(store, "s", echo)), []
            print(flush=True), input()
            for number in range(30):
                messages.append({"role": "user", "content": f"{sys.argv[2]} says {number}"})
                http.post("http://127.0.0.1/", json={"messages": messages})
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", program, home, n], **pipes) for n in "ab"]
    assert [writer.stdout.readline() for writer in writers] == [b"\n"] * 2
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda writer: writer.communicate(b"\n"), writers))
    assert [writer.returncode for writer in writers] == [0, 0]
    answered = {response.request: body for response, body in responses(store)}
    assert answered == dict(enumerate(requests(store), 1))
    assert len({*answered.values()}) == 60
    assert store.verify().ok


def test_an_upload_is_an_object_and_plays_back_whatever_its_boundary(store, server):
    def upload(through):
        with httpx2.Client(transport=through) as http:
            client = client_of("chat", http, server.origin)
            return [
                client.files.create(file=("a.bin", NOISE), purpose="batch").id for _ in range(2)
            ]

    server.script = [Reply([b'{"id": "one"}']), Reply([b'{"id": "two"}'])]
    assert upload(transport("sync", store)) == ["one", "two"] == upload(ReplayTransport(store, "s"))
    assert requests(store) == server.bodies
    assert [store.objects.read(found.id) for found in store.objects.stored()] == [NOISE]
    assert talk(store) == ["user: <a.bin>"] * 2


@pytest.mark.parametrize(
    ("method", "body"), [("GET", b""), ("DELETE", b""), ("POST", b"a=1"), ("PUT", NOISE)], ids=len
)
def test_a_body_need_not_be_json(store, server, method, body):
    server.script = [Reply([body], headers={})]
    for through in (lambda: transport("sync", store), lambda: ReplayTransport(store, "s")):
        with httpx2.Client(transport=through()) as http:
            assert http.request(method, server.url, content=body).content == body
    assert requests(store) == server.bodies == [body]
    assert entries(store, "request/recorded")[0].event.method == method
    assert len([*store.objects.stored()]) == (body is NOISE)
    assert store.verify().ok


def test_a_body_that_is_made_as_it_is_sent(store):
    post = poster(store, answer=lambda request: httpx2.Response(200, content=request.read()))
    assert [post(content=iter([b"one ", b"two"])).content] == requests(store) == [b"one two"]


def test_an_image_is_stored_once_whichever_sdk_sends_it(store, server):
    text = base64.b64encode(image := picture() + NOISE).decode()
    url, source = f"data:image/png;base64,{text}", {"media_type": "image/png", "data": text}
    contents = {
        "chat": [{"type": "image_url", "image_url": {"url": url}}],
        "responses": [{"type": "input_image", "image_url": url}],
        "anthropic": [{"type": "image", "source": {"type": "base64", **source}}],
        "gemini": [{"inline_data": {"mime_type": "image/png", "data": image}}],
    }
    for sdk, content in contents.items():
        with httpx2.Client(transport=transport("sync", store)) as http:
            question(sdk, _client := client_of(sdk, http, server.origin), False, content)
    assert requests(store) == server.bodies
    assert [store.objects.read(found.id) for found in store.objects.stored()] == [image]
    assert talk(store).count("user: <image/png>") == 4
    assert sql(store.home, "SELECT max(length(state)) FROM events")[0][0] < len(image) / 2


NAMES = {"file_id": "x", "conversation": "x", "previous_response_id": "x"}


@pytest.mark.parametrize(
    ("fields", "marked"),
    [
        ({"previous_response_id": "resp_1"}, ["previous_response_id"]),
        ({"conversation": {"id": "c"}, "prompt": {"id": "pmpt_1"}}, ["conversation", "prompt"]),
        ({"input": [{"content": [{"type": "input_file", "file_id": "f"}]}]}, ["file_id"]),
        ({"input": [{"type": "item_reference", "id": "i"}]}, ["item_reference"]),
        ({"tools": [{"type": "file_search", "vector_store_ids": ["v"]}]}, ["vector_store_ids"]),
        ({"contents": [{"parts": [{"fileData": {"fileUri": "u"}}]}]}, ["fileUri"]),
        ({"cachedContent": "c"}, ["cachedContent"]),
        ({"previous_response_id": None, "input": [{"file_id": None}]}, []),
        ({"input": json.dumps(NAMES), "prompt": 'pmpt_1 and "item_reference'}, []),
        ({"tools": [{"parameters": {"properties": NAMES}}], "metadata": NAMES}, []),
        ({"messages": [{"content": [{"type": "tool_use", "input": NAMES}]}]}, []),
    ],
)
def test_state_at_the_provider_is_marked(store, fields, marked):
    for indent in (None, 2):
        poster(store)(content=json.dumps(fields, indent=indent))
    assert [[*e.event.remote_state] for e in entries(store, "request/recorded")] == [marked] * 2


@pytest.mark.parametrize("mode", ["sync", "asyncio"])
def test_the_default_transport_uses_the_environments_proxy(store, server, monkeypatch, mode):
    async def get():
        async with httpx2.AsyncClient(transport=AsyncRecordingTransport(store, "s")) as http:
            return await http.get(url)

    monkeypatch.setenv("http_proxy", server.origin)
    server.script, url = [Reply([b"by proxy"])], f"{server.url}/models"
    if mode == "sync":
        with httpx2.Client(transport=RecordingTransport(store, "s")) as http:
            assert http.get(url).content == b"by proxy"
    else:
        assert run(mode, get).content == b"by proxy"
    assert server.paths == [url]  # Only a proxy is given the whole address.
    assert [body for _, body in responses(store)] == [b"by proxy"]


def test_a_tool_may_record_a_call_in_the_middle_of_our_own_turn(store, server, provider, model):
    def consult(topic: str) -> str:
        """Ask another model."""
        return str(ask("anthropic", "sync", transport("sync", store), server.origin))

    provider.script = [use("consult", topic="a"), use("consult", topic="b"), Say("done")]
    agent = Agent(model, tools=[consult])
    assert agent.run_sync(store.session("s"), "go").text == "done"
    store.rebuild()
    agent.run_sync(store.session("s"), "again")
    ours, theirs = provider.bodies, server.bodies
    assert requests(store) == [ours[0], theirs[0], ours[1], theirs[1], *ours[2:]]
    assert b"Hello" in ours[1]
    assert store.verify().failures == []
    assert store.replay("s", agent).ok
    assert [store.diff("s", 1, n).relation for n in (2, 3)] == ["breaks", "extends"]

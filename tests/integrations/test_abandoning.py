"""However a caller leaves a response, it is recorded once, as far as it got."""

import asyncio
import gc
import subprocess
import sys
import threading

import anyio
import httpx2
import pytest

from tests.integrations.sdks import (
    UNCLOSED_BY_OTHERS,
    client_of,
    question,
    responses,
    run,
    talk,
    transport,
)
from tests.integrations.server import Reply
from turnlog import Store
from turnlog.integrations.recording import Recording

EACH_LOOP = pytest.mark.parametrize("mode", ["asyncio", "trio"])


@pytest.fixture(autouse=True)
def _stalling(server):
    server.edit = server.stall


def assert_cut_short(store):
    for thread in threading.enumerate():
        if thread.name == "abandoned response":
            thread.join()
    [(response, _)] = responses(store)
    assert (response.status, response.ending) == (200, "closed")
    assert talk(store)[-1] == "assistant: Hello,"


@pytest.mark.parametrize("sdk", ["chat", "responses", "anthropic", "gemini"])
@pytest.mark.parametrize("way", ["close", "drop"])
def test_a_sync_stream(store, server, sdk, way):
    with httpx2.Client(transport=transport("sync", store)) as http:
        stream = question(sdk, _client := client_of(sdk, http, server.origin), stream=True)
        for event in stream:
            if "Hello" in str(event):
                break
        if way == "close":
            stream.close()
        else:
            del stream
            gc.collect()
        assert_cut_short(store)


def test_a_response_that_is_never_read(store, server):
    server.script = [Reply([b"unread"])]
    with httpx2.Client(transport=transport("sync", store)) as http:
        http.send(http.build_request("GET", server.url), stream=True)
        gc.collect()
    store.closing.close()
    assert [(r.ending, body) for r, body in responses(store)] == [("closed", b"")]


@UNCLOSED_BY_OTHERS
@EACH_LOOP
@pytest.mark.parametrize("sdk", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("way", ["close", "cancel"])
def test_an_async_stream(store, server, sdk, mode, way):
    async def main():
        async with httpx2.AsyncClient(transport=transport(mode, store)) as http:
            with anyio.CancelScope() as scope:
                async with await question(sdk, client_of(sdk, http, server.origin), True) as stream:
                    while "Hello" not in str(await anext(stream)):
                        pass
                    if way == "cancel":
                        scope.cancel()
                        await anext(stream)
            assert scope.cancelled_caught == (way == "cancel")
            assert_cut_short(store)

    run(mode, main)


@pytest.mark.parametrize("sdk", ["chat", "responses", "anthropic", "gemini"])
@pytest.mark.parametrize("way", ["break", "cancel"])
def test_an_asyncio_task_that_leaves_its_stream_open(store, server, sdk, way):
    async def read(client):
        async for event in await question(sdk, client, True, is_async=True):
            if "Hello" in str(event):
                if way == "break":
                    break
                asyncio.current_task().cancel()

    async def main():
        async with httpx2.AsyncClient(transport=transport("asyncio", store)) as http:
            await asyncio.wait([asyncio.create_task(read(client_of(sdk, http, server.origin)))])

    asyncio.run(main())
    gc.collect()
    assert_cut_short(store)


@EACH_LOOP
def test_a_call_that_is_cancelled_before_any_answer(store, server, mode):
    async def main():
        async with (
            httpx2.AsyncClient(transport=transport(mode, store)) as http,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(http.get, server.url)
            await anyio.to_thread.run_sync(server.arrived.wait)
            tasks.cancel_scope.cancel()

    server.script = [Reply([server.release], status=None)]
    run(mode, main)
    assert [(r.status, r.ending) for r, _ in responses(store)] == [(None, "closed")]


def test_a_task_that_is_cancelled_while_its_request_is_logged(store, server, monkeypatch):
    logging, cancelled, log_request = threading.Event(), threading.Event(), Recording.log_request

    def slowly(*arguments):
        logging.set()
        cancelled.wait()
        return log_request(*arguments)

    async def main():
        async with httpx2.AsyncClient(transport=transport("asyncio", store)) as http:
            task = asyncio.create_task(http.get(server.url))
            await asyncio.to_thread(logging.wait)
            task.cancel()
            cancelled.set()
            await asyncio.wait([task])

    monkeypatch.setattr(Recording, "log_request", slowly)
    asyncio.run(main())
    assert [(r.status, r.ending) for r, _ in responses(store)] == [(None, "closed")]
    assert server.bodies == []


def test_a_store_that_closes_first(home, server):
    with Store(home) as store, httpx2.Client(transport=transport("sync", store)) as http:
        stream = question("chat", client_of("chat", http, server.origin), stream=True)
        next(event for event in stream if "Hello" in str(event))
        store.close()
        server.release.set()
        assert "wörld" in str([*stream])
    with Store(home) as store:
        assert_cut_short(store)


@pytest.mark.parametrize("leaving", ["sys.exit()", "os._exit(0)"])
def test_a_process_that_exits(home, store, server, leaving):
    program = f"""if True:
        import os, sys, httpx2
        from turnlog import Store
        from turnlog.integrations.http import RecordingTransport
        http = httpx2.Client(transport=RecordingTransport(Store(sys.argv[1]), "s"))
        request = http.build_request("POST", sys.argv[2], json={{"messages": [], "stream": True}})
        lines = http.send(request, stream=True).iter_lines()
        while "Hello" not in next(lines):
            pass
        {leaving}
    """
    url = f"{server.url}/chat/completions"
    done = subprocess.run([sys.executable, "-c", program, home, url], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert [store.request("s", 1).body] == server.bodies
    assert store.verify().ok
    if leaving == "sys.exit()":
        assert_cut_short(store)

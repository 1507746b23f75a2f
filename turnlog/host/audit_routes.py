"""Routes that rebuild, compare and verify requests."""

import subprocess
import sys

import msgspec
import trio
from starlette.responses import Response
from trio.to_thread import run_sync as in_thread

from turnlog.errors import StorageError
from turnlog.host.routes import Call, Routes
from turnlog.host.session_routes import SESSION
from turnlog.replay.diff import Diff
from turnlog.replay.report import Report

routes = Routes()

_VERIFY = """
import os, sys, msgspec
from turnlog import Store
os.nice(10)
home, session = msgspec.json.decode(sys.stdin.buffer.read())
sys.stdout.buffer.write(msgspec.json.encode(Store(home, create=False).verify(session)))
"""
_verifying = trio.CapacityLimiter(2)


@routes.add("GET", f"{SESSION}/requests/{{number}}")
async def get_request(call: Call, id: str, number: int) -> Response:
    """The exact bytes of an attempt, counting from 1."""
    request = await in_thread(call.host.sessions.store.request, id, number)
    return Response(request.body, media_type="application/json")


@routes.add("GET", f"{SESSION}/diff")
async def diff_requests(call: Call, id: str, first: int, second: int) -> Diff:
    """Where two attempts first differ, and the event that made them differ."""
    return await in_thread(call.host.sessions.store.diff, id, first, second)


@routes.add("GET", f"{SESSION}/verify")
async def verify_session(call: Call, id: str) -> Report:
    """Check a session's events, objects and requests."""
    await in_thread(call.host.sessions.store.history, id)
    return await _verified(call, id)


@routes.add("GET", "/api/verify")
async def verify_store(call: Call) -> Report:
    """Check the whole store."""
    return await _verified(call, None)


async def _verified(call: Call, session: str | None) -> Report:
    """In a process of its own, as it would keep the GIL from every other call for seconds."""
    job = msgspec.json.encode([str(call.host.sessions.store.home), session])
    async with _verifying:
        command = [sys.executable, "-P", "-c", _VERIFY]
        done = await trio.run_process(
            command, stdin=job, capture_stdout=True, stderr=subprocess.DEVNULL, check=False
        )
    if done.returncode:
        raise StorageError("the check could not be run. `turnlog verify` will say why.")
    return msgspec.json.decode(done.stdout, type=Report)

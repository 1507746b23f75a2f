"""Routes that rebuild, compare, verify, sign and export."""

from functools import partial
from urllib.parse import quote

from msgspec import Struct
from starlette.responses import Response
from trio.to_thread import run_sync as in_thread

from turnlog.attachments.names import safe_name
from turnlog.host import jobs
from turnlog.host.exports import LIFETIME_SECONDS
from turnlog.host.routes import Call, Routes
from turnlog.host.session_routes import SESSION
from turnlog.host.streaming import Streamed
from turnlog.host.worker import perform
from turnlog.replay.bundles.export import Exported
from turnlog.replay.checks.report import Report
from turnlog.replay.diff import Diff
from turnlog.replay.proofs.checkpoints import Checkpoint

routes = Routes()

_EXPORT = "/api/exports/{id}"
_BUNDLE = "application/octet-stream"


class Offer(Struct, frozen=True):
    url: str
    """It has a ticket for this one bundle, so it needs no token."""
    expires_in: int
    bundle: Exported


@routes.add("GET", f"{SESSION}/requests/{{number}}")
async def get_request(call: Call, id: str, number: int) -> Response:
    """The exact bytes of an attempt, counting from 1."""
    request = await in_thread(call.host.sessions.store.request, id, number)
    return Response(request.body, media_type="application/json")


@routes.add("GET", f"{SESSION}/diff")
async def diff_requests(call: Call, id: str, first: int, second: int) -> Diff:
    """Where two attempts first differ, and the event that made them differ."""
    return await in_thread(call.host.sessions.store.diff, id, first, second)


@routes.add("GET", f"{SESSION}/verify", long=True)
async def verify_session(call: Call, id: str) -> Report:
    """Check a session's events, objects and requests."""
    await in_thread(call.host.sessions.store.history, id)
    return await perform(call.host.sessions.store, jobs.Verify(id), call.progress)


@routes.add("GET", "/api/verify", long=True)
async def verify_store(call: Call) -> Report:
    """Check the whole store."""
    return await perform(call.host.sessions.store, jobs.Verify(None), call.progress)


@routes.add("POST", "/api/checkpoints", 201, long=True)
async def make_checkpoint(call: Call) -> Checkpoint:
    """Sign the head of the tree over every event so far. `text` is what to keep."""
    return await perform(call.host.sessions.store, jobs.Sign(), call.progress)


@routes.add("POST", f"{SESSION}/exports", 201, long=True)
async def export_session(call: Call, id: str) -> Offer:
    """Make a bundle that proves the session without the store, and say where to download it."""
    call.host.sessions.check_open_for_work()
    await in_thread(call.host.sessions.store.history, id)
    export, exported = await call.host.exports.make(id, call.progress)
    path = _EXPORT.format(id=export)
    ticket = call.host.guard.ticket(path, LIFETIME_SECONDS)
    return Offer(f"{path}?ticket={ticket}", LIFETIME_SECONDS, exported)


@routes.add("GET", _EXPORT, access="ticket", gives=_BUNDLE)
async def download_export(call: Call, id: str, ticket: str = "") -> Response:
    """A bundle that was made lately. The download breaks off if any of it is erased."""
    bundle = await call.host.exports.find(id)
    name = quote(safe_name(f"{bundle.session.replace('/', '-')}.turnlog"), safe="")
    headers = {
        "content-length": str(bundle.bytes),
        "content-disposition": f"attachment; filename*=utf-8''{name}",
    }
    return Streamed(partial(call.host.exports.pour, id), _BUNDLE, headers)

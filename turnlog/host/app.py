"""The ASGI application: every route, behind the guard."""

import time
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from msgspec import Struct
from starlette import routing
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.types import Message, Receive, Scope, Send

from turnlog.errors import NotFoundError
from turnlog.host import (
    audit_routes,
    custody_routes,
    event_routes,
    file_routes,
    guard,
    openapi,
    session_routes,
    upload_routes,
)
from turnlog.host.faults import logger, problem_of
from turnlog.host.refusals import STATUSES, Problem
from turnlog.host.routes import Call, Host, Route, Routes
from turnlog.release import __version__
from turnlog.sessions.payloads import to_json

_PAGE = Path(__file__).with_name("page")
_PAGE_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}

routes = Routes()


class Health(Struct, frozen=True):
    status: str


class CommandInfo(Struct, frozen=True):
    name: str
    help: str
    accepts_attachments: bool


class HostInfo(Struct, frozen=True):
    version: str
    commands: list[CommandInfo]
    upload_concurrency: int


@routes.add("GET", "/healthz", access="anyone")
async def health(call: Call) -> Health:
    """Whether the host takes work. It answers at once, from what the host last found."""
    call.host.sessions.check_open_for_work()
    call.host.sessions.readiness.check()
    return Health("ok")


@routes.add("GET", "/api/host")
async def describe_host(call: Call) -> HostInfo:
    """What a client needs to know of this host."""
    commands = [CommandInfo(c.name, c.help, c.accepts_attachments) for c in call.host.commands]
    return HostInfo(__version__, commands, call.host.upload_concurrency)


@routes.add("GET", "/metrics", gives="text/plain")
async def metrics(call: Call) -> Response:
    """Prometheus metrics."""
    return Response(call.host.metrics.exposition(), media_type="text/plain; version=0.0.4")


@routes.add("GET", "/openapi.json")
async def describe_api(call: Call) -> dict[str, Any]:
    """This document."""
    return _document()


_MODULES = session_routes, event_routes, upload_routes, file_routes, audit_routes, custody_routes
ROUTES = [*routes, *(route for module in _MODULES for route in module.routes)]


class App:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._matchers = [(routing.compile_path(route.path)[0], route) for route in ROUTES]
        self._page = {
            f"/page/{file.relative_to(_PAGE).as_posix()}": file
            for file in _PAGE.rglob("*")
            if file.suffix in _PAGE_TYPES
        } | {"/": _PAGE / "index.html"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            for stage in ("startup", "shutdown"):
                await receive()
                await send({"type": f"lifespan.{stage}.complete"})
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await self._serve(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Routes match the path as it was sent, since a session's name may hold a slash.
        path, started = quote(scope["raw_path"], safe="/%"), time.perf_counter()
        matches = [
            (found, route) for pattern, route in self._matchers if (found := pattern.match(path))
        ]
        method = scope["method"]
        if method == "POST" and "/tus/" in path:  # The protocol requires it, for old clients.
            method = Headers(scope=scope).get("x-http-method-override", method).upper()
        found, route = next(((f, r) for f, r in matches if r.method == method), (None, None))
        request = Request({**scope, "path_params": found.groupdict() if found else {}}, receive)
        response = await self._respond(request, route, path, [r.method for _, r in matches])
        extra = guard.HEADERS | (upload_routes.TUS if route and "/tus" in route.path else {})

        if response.status_code >= 400 and scope["http_version"] == "1.1":
            extra["connection"] = "close"  # Its body may be unread, so the line cannot be reused.

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in extra.items():
                    headers.setdefault(name, value)
                # The pattern, never the path: names are users' text, and a query may be a ticket.
                pattern = route.path if route else "other"
                seconds = time.perf_counter() - started
                self._host.metrics.answered(
                    route.method if route else "", pattern, message["status"], seconds
                )
                logger.info(
                    "%s %s %d %.0fms",
                    scope["method"][:10],
                    pattern,
                    message["status"],
                    seconds * 1000,
                )
            await send(message)

        await response(scope, receive, send_guarded)

    async def _respond(
        self, request: Request, route: Route | None, path: str, methods: list[str]
    ) -> Response:
        try:
            if path != "/healthz":  # A load balancer calls it by an address that we cannot know.
                self._host.guard.check_address(request)
            if route:
                return await route.answer(self._host, request)
            if request.method in ("GET", "HEAD") and (file := self._page.get(path)):
                return FileResponse(
                    file, media_type=_PAGE_TYPES[file.suffix], headers={"cache-control": "no-cache"}
                )
            self._host.guard.check_token(request)
            if methods:
                return _problem(
                    Problem("WRONG_METHOD", "this path takes other methods"),
                    405,
                    allow=", ".join(methods),
                )
            raise NotFoundError("there is nothing at this path. /openapi.json lists what there is.")
        except ClientDisconnect:
            return _problem(Problem("INVALID_ARGUMENT", "the body stopped before its end"), 400)
        except Exception as error:
            problem = problem_of(error)
            return _problem(problem, STATUSES.get(problem.code, 500))


@cache
def _document() -> dict[str, Any]:
    return openapi.document(ROUTES)


def _problem(problem: Problem, status: int, **headers: str) -> Response:
    headers |= {"www-authenticate": "Bearer"} if status == 401 else {}
    return Response(to_json(problem), status, headers, "application/json")

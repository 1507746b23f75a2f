"""Routes as typed functions. One signature gives the parsing, the checks and the OpenAPI entry.

A parameter named in the path comes from the path, `body` from the JSON body, `call` is the `Call`,
and any other comes from the query. A `long` route shows its progress to a client that accepts
server-sent events.
"""

import inspect
import typing
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from turnlog.errors import BodyTooLargeError, InvalidArgumentError
from turnlog.host.exports import Exports
from turnlog.host.following import Follower
from turnlog.host.guard import Guard
from turnlog.host.live import LiveSessions
from turnlog.host.metrics import Metrics
from turnlog.host.streaming import EVENT_STREAM, reporting
from turnlog.progress import Progress, unheard
from turnlog.runtime.commands.registry import Command
from turnlog.session.resumable import Resumables

MAX_JSON_BYTES = 8 * 2**20

_Handler = TypeVar("_Handler", bound=Callable[..., Awaitable[Any]])


class Host(Struct, frozen=True):
    sessions: LiveSessions
    exports: Exports
    follower: Follower
    guard: Guard
    resumables: Resumables
    metrics: Metrics
    commands: Sequence[Command]
    upload_concurrency: int


class Call(Struct, frozen=True):
    host: Host
    request: Request
    progress: Progress = unheard


class Route(Struct, frozen=True):
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    status: int
    access: Literal["token", "ticket", "anyone"]
    takes: str | None
    """The media type of a body that is not JSON."""
    gives: str
    long: bool
    hints: dict[str, Any]
    query: type[Struct]

    async def answer(self, host: Host, request: Request) -> Response:
        path = {name: unquote(value) for name, value in request.path_params.items()}
        if self.access == "ticket" and "ticket" in request.query_params:
            scope = self.path.partition("{id}")[0] + path["id"]
            host.guard.check_ticket(request.query_params["ticket"], scope)
        elif self.access != "anyone":
            host.guard.check_token(request)
        if self.path.startswith("/api/"):
            # Most calls need no file, and the rest fail for themselves.
            host.sessions.readiness.check(bucket=False)
        try:
            given = msgspec.convert({**request.query_params, **path}, self.query, strict=False)
            arguments = msgspec.structs.asdict(given)
            if "body" in self.hints:
                arguments["body"] = msgspec.json.decode(
                    await _json(request), type=self.hints["body"]
                )
        except (ValueError, RecursionError) as error:
            raise InvalidArgumentError(f"the request is not valid: {error}") from error
        if self.long and EVENT_STREAM in request.headers.get("accept", ""):
            return reporting(lambda told: self.handler(Call(host, request, told), **arguments))
        result = await self.handler(Call(host, request), **arguments)
        if isinstance(result, Response):
            return result
        if result is None:
            return Response(status_code=self.status)
        return Response(msgspec.json.encode(result), self.status, media_type=self.gives)


class Routes(list[Route]):
    def add(
        self,
        method: str,
        path: str,
        status: int = 200,
        *,
        access: Literal["token", "ticket", "anyone"] = "token",
        takes: str | None = None,
        gives: str = "application/json",
        long: bool = False,
    ) -> Callable[[_Handler], _Handler]:
        def register(handler: _Handler) -> _Handler:
            hints = typing.get_type_hints(handler, include_extras=True)
            fields = [
                (p.name, hints[p.name], *(() if p.default is p.empty else (p.default,)))
                for p in inspect.signature(handler).parameters.values()
                if p.name not in ("call", "body")
            ]
            query = msgspec.defstruct("Query", typing.cast(Any, fields), kw_only=True)
            self.append(
                Route(method, path, handler, status, access, takes, gives, long, hints, query)
            )
            return handler

        return register


async def _json(request: Request) -> bytes:
    too_large = BodyTooLargeError(
        f"a JSON body can be {MAX_JSON_BYTES >> 20} MiB. Upload the rest."
    )
    if int(request.headers.get("content-length", 0)) > MAX_JSON_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_JSON_BYTES:
            raise too_large
    return bytes(body) or b"{}"

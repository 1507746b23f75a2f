"""Responses that are written bit by bit."""

from collections.abc import Awaitable, Callable, Mapping

import trio
from msgspec import Struct
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from turnlog.host.faults import problem_of
from turnlog.progress import Progress
from turnlog.sessions.payloads import to_json

EVENT_STREAM = "text/event-stream"
KEEP_ALIVE = b":\n\n"
KEEP_ALIVE_SECONDS = 15

_REPORT_SECONDS = 0.1

Write = Callable[[bytes], Awaitable[None]]


class BrokenOffError(Exception):
    """Ends a response in a way that its reader can tell from its proper end."""


class Streamed(Response):
    def __init__(
        self,
        pour: Callable[[Write], Awaitable[None]],
        media_type: str = EVENT_STREAM,
        headers: Mapping[str, str] = {},
        *,
        outlives_reader: bool = False,
    ) -> None:
        """`pour` writes the body. By default it is cancelled when the reader goes."""
        self.status_code, self.media_type = 200, media_type
        self.init_headers({"x-accel-buffering": "no", **headers})
        self._pour = pour
        self._outlives_reader = outlives_reader

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(body: bytes) -> None:
            await send({"type": "http.response.body", "body": body, "more_body": True})

        async def until_disconnected() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            if not self._outlives_reader:
                nursery.cancel_scope.cancel()

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        async with trio.open_nursery() as nursery:
            nursery.start_soon(until_disconnected)
            try:
                await self._pour(write)
                await send({"type": "http.response.body"})
            except BrokenOffError:
                pass
            nursery.cancel_scope.cancel()


class Step(Struct, frozen=True):
    doing: str
    done: int
    total: int
    """0 if it is not known."""


def reporting(work: Callable[[Progress], Awaitable[object]]) -> Response:
    """`progress` events, then the `result` or an `error`. The work never waits for the reader."""
    unsent: dict[str, Step] = {}
    last: list[bytes] = []
    over = trio.Event()

    def progress(doing: str, done: int, total: int) -> None:
        unsent[doing] = Step(doing, done, total)

    async def run() -> None:
        try:
            last.append(message("result", await work(progress)))
        except Exception as error:
            last.append(message("error", problem_of(error)))
        over.set()

    async def pour(write: Write) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run)
            ended, written = False, trio.current_time()
            while not ended:
                with trio.move_on_after(_REPORT_SECONDS):
                    await over.wait()
                news = b"".join([*(message("progress", step) for step in unsent.values()), *last])
                ended = bool(last)
                unsent.clear()
                if news or trio.current_time() > written + KEEP_ALIVE_SECONDS:
                    await write(news or KEEP_ALIVE)
                    written = trio.current_time()

    return Streamed(pour, outlives_reader=True)


def message(kind: str, data: object) -> bytes:
    """One server-sent event."""
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), to_json(data))

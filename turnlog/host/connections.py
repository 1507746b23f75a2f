"""Hypercorn's trio worker, with what it has no setting for."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import hypercorn.trio
import hypercorn.trio.run
import hypercorn.trio.tcp_server
import trio
from hypercorn.config import Config

from turnlog.host.faults import logger

STALLED_READER_SECONDS = 120
LAST_WORDS_SECONDS = 1

_open: set[Any] = set()


class _Connection(hypercorn.trio.tcp_server.TCPServer):
    async def run(self) -> None:
        sock = self.stream.socket
        _open.add(sock)
        try:
            if option := getattr(socket, "TCP_USER_TIMEOUT", None):
                sock.setsockopt(socket.IPPROTO_TCP, option, STALLED_READER_SECONDS * 1000)
            await super().run()
        except Exception as error:  # Or one malformed request would end the whole host.
            logger.warning("a connection failed with %s", type(error).__name__)
        finally:
            _open.discard(sock)


async def serve(app: Any, config: Config, until: Callable[[], Awaitable[None]]) -> None:
    hypercorn.trio.run.TCPServer = _Connection  # type: ignore[attr-defined]
    hypercorn.trio.tcp_server.MAX_RECV = 2**20  # Its own 64 KiB makes a large upload far slower.
    config.graceful_timeout = LAST_WORDS_SECONDS

    async def hang_up() -> None:
        """Hypercorn shields its writes, so a client that stopped reading would hold it."""
        await trio.sleep(LAST_WORDS_SECONDS)
        for sock in list(_open):
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    async with trio.open_nursery() as nursery:

        async def trigger() -> None:
            await until()
            nursery.start_soon(hang_up)

        await hypercorn.trio.serve(app, config, shutdown_trigger=trigger)
        nursery.cancel_scope.cancel()

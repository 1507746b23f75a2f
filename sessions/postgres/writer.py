"""The connection that a process appends on. Its shared locks are held there too.

So a write and the pin that guards its objects are lost together, and never the pin alone. After a
lost connection the locks are taken again, and if objects were removed in between, nothing more is
written until those who held a pin have given up.
"""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import psycopg

from turnlog.errors import StorageError
from turnlog.sessions.postgres.server import Connection, Server, rows
from turnlog.sessions.records import Row

KEY = "'format'::regclass::oid::integer, hashtext(?)"
"""Of an advisory lock, by its name. The first half keeps the stores in one database apart."""
_REMOVALS = "(SELECT last_value + is_called::integer FROM removals)"
_APPEND = (
    "SELECT append(%b::text[], %b::bigint[], %b::text[], %b::bytea[], %b::bytea[], %b::integer[])"
)

_T = TypeVar("_T")


class Writer:
    def __init__(self, server: Server, connection: Connection) -> None:
        self._server, self._connection = server, connection
        self._lock = threading.Lock()
        self._shared: Counter[str] = Counter()
        self._removals = 0
        self._unguarded = False

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def append(self, batch: Sequence[Row], sizes: Sequence[int]) -> list[bool]:
        def write(connection: Connection) -> list[bool]:
            if self._unguarded:
                raise StorageError("the database was lost while files were removed. Try again.")
            return append(connection, batch, sizes)

        return self._run(write)

    def try_share(self, name: str) -> bool:
        def take(connection: Connection) -> bool:
            [(taken,)] = rows(connection, f"SELECT pg_try_advisory_lock_shared({KEY})", name)
            if taken and not self._shared.total():
                [(self._removals,)] = rows(connection, f"SELECT {_REMOVALS}")
            self._shared[name] += taken
            return bool(taken)

        return self._run(take)

    def unshare(self, name: str) -> None:
        with self._lock:
            self._shared[name] -= 1
            self._unguarded &= bool(self._shared.total())
            with suppress(psycopg.Error):  # Then it has gone with the connection.
                rows(self._connection, f"SELECT pg_advisory_unlock_shared({KEY})", name)

    def _run(self, work: Callable[[Connection], _T]) -> _T:
        def attempt() -> _T:
            with self._lock:
                if self._server.pool.closed:
                    raise StorageError("the store is closed")
                if self._connection.closed:
                    self._reconnect()
                return work(self._connection)

        return self._server.retrying(attempt)

    def _reconnect(self) -> None:
        connection = self._server.connect()
        try:
            for name in self._shared.elements():
                [(taken,)] = rows(connection, f"SELECT pg_try_advisory_lock_shared({KEY})", name)
                [(removals,)] = rows(connection, f"SELECT {_REMOVALS}")
                self._unguarded |= not taken or removals != self._removals
        except BaseException:
            connection.close()
            raise
        self._connection = connection


def append(connection: Connection, batch: Sequence[Row], sizes: Sequence[int]) -> list[bool]:
    [(accepted,)] = rows(connection, _APPEND, *map(list, zip(*batch, strict=True)), [*sizes])
    return list(accepted)

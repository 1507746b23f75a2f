"""The LMDB environment that holds everything derived from the log.

Nothing here is needed for a right answer. So a read that fails finds nothing, a write that fails
is skipped, and files that cannot be opened are made again. Each user of the index keeps its place
in the log beside its data, and starts over if the log does not hold that place.
"""

import os
import shutil
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import ClassVar, Self, TypeVar

import lmdb

_FIRST_MAP_BYTES = 64 * 2**20
_DAMAGE = (
    lmdb.InvalidError,
    lmdb.CorruptedError,
    lmdb.PageNotFoundError,
    lmdb.VersionMismatchError,
)

_T = TypeVar("_T")


class Index:
    """One for each home in a process, as LMDB requires. It opens its files on first use."""

    _shared: ClassVar[dict[tuple[int, Path], Self]] = {}
    _sharing: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, path: Path) -> None:
        self._path = path
        self._users = 0
        self._environment: lmdb.Environment | None = None
        # Growing the map is safe only while this process has no transaction open.
        self._lock = threading.Lock()

    @classmethod
    def acquire(cls, path: Path) -> Self:
        with cls._sharing:
            index = cls._shared.setdefault((os.getpid(), path), cls(path))
            index._users += 1
            return index

    def release(self) -> None:
        with self._sharing, self._lock:
            self._users -= 1
            if not self._users:
                self._close()
                self._shared.pop((os.getpid(), self._path), None)

    def get(self, *keys: bytes) -> list[bytes | None]:
        """The values of `keys`, as of one moment."""
        return self._run(lambda txn: [txn.get(key) for key in keys]) or [None] * len(keys)

    def missing(self, keys: Iterable[bytes]) -> set[bytes]:
        wanted = set(keys)
        found = self._run(lambda txn: set(filter(txn.cursor().set_key, wanted)))
        return wanted - (found or set())

    def scan(self, *prefixes: bytes) -> dict[bytes, bytes]:
        """Every entry whose key starts with one of the prefixes, as of one moment."""

        def collect(txn: "lmdb.Transaction[bytes]") -> dict[bytes, bytes]:
            found, cursor = {}, txn.cursor()
            for prefix in prefixes:
                more = cursor.set_range(prefix)
                while more and cursor.key().startswith(prefix):
                    found[cursor.key()] = cursor.value()
                    more = cursor.next()
            return found

        return self._run(collect) or {}

    def put(
        self, entries: dict[bytes, bytes], given: tuple[bytes, bytes | None] | None = None
    ) -> bool:
        """Write all of `entries` or none. `given` is a key, and the value that it must have."""

        def write(txn: "lmdb.Transaction[bytes]") -> bool:
            if given is not None and txn.get(given[0]) != given[1]:
                return False
            txn.cursor().putmulti(entries.items())
            return True

        return bool(self._run(write, write=True))

    def clear(self) -> None:
        """Delete the files. Other processes go on with the old ones until they close them."""
        with self._lock:
            self._delete()

    def _run(
        self, work: Callable[["lmdb.Transaction[bytes]"], _T], write: bool = False
    ) -> _T | None:
        with self._lock:
            while True:
                try:
                    environment = self._environment or self._open()
                    try:
                        with environment.begin(write=write) as txn:
                            return work(txn)
                    except lmdb.MapFullError:
                        environment.set_mapsize(2 * environment.info()["map_size"])
                    except lmdb.MapResizedError:
                        environment.set_mapsize(0)  # Take the size that another process chose.
                except _DAMAGE:
                    self._delete()
                    return None
                except (lmdb.Error, OSError):
                    return None

    def _open(self) -> lmdb.Environment:
        self._path.mkdir(mode=0o700, exist_ok=True)
        # Without metasync, power loss can undo the last commit but cannot damage the file.
        environment = lmdb.open(
            str(self._path), map_size=_FIRST_MAP_BYTES, mode=0o600, metasync=False, max_readers=254
        )
        self._environment = environment
        # Touching a mapped page that a cut file lacks would kill the process.
        pages = environment.info()["last_pgno"] + 1
        if (self._path / "data.mdb").stat().st_size < pages * os.sysconf("SC_PAGE_SIZE"):
            raise lmdb.CorruptedError("the file is cut short")
        environment.reader_check()  # Frees what killed processes still hold.
        return environment

    def _close(self) -> None:
        if self._environment is not None:
            self._environment.close()
            self._environment = None

    def _delete(self) -> None:
        self._close()
        shutil.rmtree(self._path, ignore_errors=True)

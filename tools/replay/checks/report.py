"""What a verification found."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from turnlog.errors import DamageError

CHECKS = {
    "chain": "events match their hashes",
    "payload": "events have every part, but for those that an erasure names",
    "rules": "events may follow the one before",
    "object": "objects match their digests",
    "recipe": "requests rebuild to their digests",
    "projection": "requests follow from the events",
    "catalog": "sessions are accounted for, with no ordinal missing",
    "bundle": "files are those that the signed manifest lists",
    "checkpoint": "events are in a signed checkpoint",
}


class Failure(Struct, frozen=True):
    check: str
    session: str | None
    event: int | None
    message: str
    detail: str
    """The message without the place."""


class Signature(Struct, frozen=True):
    origin: str
    size: int
    key: str
    established: bool
    """The key is the one that the auditor pinned. Otherwise anyone could have signed."""


class Report(Struct):
    ok: bool = True
    sessions: int = 0
    passed: dict[str, int] = {}
    """How many things passed each of the `CHECKS` that ran."""
    failures: list[Failure] = []
    skipped: list[str] = []
    """What could not be checked, and why."""
    erased: list[str] = []
    """Each erasure that accounts for something missing."""
    notes: list[str] = []
    signature: Signature | None = None

    @contextmanager
    def catching(self, session: str | None = None) -> Iterator[None]:
        try:
            yield
        except DamageError as error:
            self.fail(error, session)

    def fail(self, error: DamageError, session: str | None, version: int | None = None) -> None:
        error.session = session or error.session
        error.version = version if error.version is None else max(error.version, 1)
        self._add([Failure(error.check, error.session, error.version, str(error), error.detail)])

    def count(self, check: str, passed: int) -> None:
        self.passed[check] = self.passed.get(check, 0) + passed

    def merge(self, other: "Report") -> None:
        self._add(other.failures)
        self.skipped += other.skipped
        self.erased += other.erased
        self.notes += other.notes
        for check, passed in other.passed.items():
            self.count(check, passed)

    def _add(self, failures: list[Failure]) -> None:
        """Two checks may meet the same damage."""
        self.failures += [failure for failure in failures if failure not in self.failures[-100:]]
        self.ok = not self.failures

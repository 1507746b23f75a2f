"""A fold that is kept in step with a session, and starts from a snapshot."""

from typing import Generic, Protocol, TypeVar

from turnlog.session.journal import SNAPSHOT_EVERY, Journal
from turnlog.sessions.records import Record


class Fold(Protocol):
    def apply(self, record: Record) -> None: ...


_F = TypeVar("_F", bound=Fold)


class Kept(Generic[_F]):
    """Hold the journal's lock to call this, and while using the result."""

    def __init__(self, journal: Journal, kind: type[_F]) -> None:
        self._journal, self._kind = journal, kind
        self._fold: _F | None = None
        self._version = self._saved = 0

    def current(self) -> _F:
        """As of the journal's version."""
        journal, version = self._journal, self._journal.standing.version
        if self._fold is not None and self._version == version:
            return self._fold
        fold, self._fold = self._fold, None  # If folding fails half way, it starts again.
        if cold := fold is None or bool(journal.history.losses(self._version)):
            fold, self._saved = journal.snapshots.fold(self._kind, upto=version)
            self._version = self._saved
        assert fold is not None
        for record in journal.history.read(self._version, version):
            fold.apply(record)
        self._fold, self._version = fold, version
        if cold:
            self.snapshot()
        return fold

    def snapshot(self) -> None:
        """It is written whole, so only when a cold start has been slow, or would be."""
        journal = self._journal
        if journal.standing.version - self._saved < SNAPSHOT_EVERY:
            return
        fold = self.current()  # Only once it is loaded is the last snapshot's version known.
        if journal.standing.version - self._saved >= SNAPSHOT_EVERY:
            self._saved = journal.standing.version
            journal.snapshots.save_fold(fold, journal.position())
            journal.snapshots.save_standing(journal.standing, journal.position())

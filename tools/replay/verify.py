"""Check a store against itself, using no index and no snapshot.

A clean report shows that the log is whole and agrees with itself and its objects. It cannot show
that someone with write access did not rewrite a chain from some point on, or cut off its end.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from turnlog.attachments.objects import Objects
from turnlog.errors import DamageError, NewerFormatError, SessionNotFoundError
from turnlog.projections.catalog import claims
from turnlog.projections.prompt import empty_prompt
from turnlog.projections.recipes import FIRST_PIECE_PART
from turnlog.projections.summaries import summary_request
from turnlog.replay.pieces import Pieces
from turnlog.replay.requests import check_body
from turnlog.sessions import rules
from turnlog.sessions.events import CompactionStarted, RequestSent, Run
from turnlog.sessions.history import History
from turnlog.sessions.log import CATALOG, Log
from turnlog.sessions.records import Record

CHECKS = {
    "chain": "events match their hashes",
    "payload": "events have every part",
    "rules": "events may follow the one before",
    "object": "objects match their digests",
    "recipe": "requests rebuild to their digests",
    "projection": "requests follow from the events",
    "catalog": "sessions are accounted for, with no ordinal missing",
}


class Failure(Struct, frozen=True):
    check: str
    session: str | None
    event: int | None
    message: str


class Report(Struct):
    ok: bool
    sessions: int
    passed: dict[str, int]
    """How many things passed each of the `CHECKS` that ran."""
    failures: list[Failure]
    skipped: list[str]
    """What could not be checked, and why."""


def verify(
    log: Log,
    objects: Objects,
    session: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> Report:
    """Check one session, or the whole store. `progress` is told how many events are done."""
    audit = _Audit(log, objects, progress, whole_store=session is None)
    streams: dict[str, str] = {}
    counts, last_ordinal = dict[str, int](), 0
    with audit.reporting(None):
        # Counting first means that what others append meanwhile cannot look like damage.
        counts, last_ordinal = log.recorder.census() if session is None else ({}, 0)
    with audit.reporting(None):
        for claim, record in claims(log):
            if streams.setdefault(claim.name, claim.stream) != claim.stream:
                raise DamageError("catalog", f"{claim.name!r} is claimed twice", record.version)
    if session is not None:
        if session not in streams and audit.report.ok:
            raise SessionNotFoundError(f"there is no session {session!r}")
        streams = {session: streams[session]} if session in streams else {}
    for name, stream in streams.items():
        audit.report.sessions += 1
        with audit.reporting(name):
            _SessionAudit(audit, History(log, name, stream)).run()
    if session is None:
        with audit.reporting(None):
            _check_census(counts, last_ordinal, {CATALOG, *streams.values()})
            audit.report.passed["catalog"] = len(streams)
    return audit.report


def _check_census(counts: dict[str, int], last_ordinal: int, claimed: set[str]) -> None:
    if (missing := last_ordinal - sum(counts.values())) > 0:
        raise DamageError("catalog", f"{missing} of its {last_ordinal} events have been removed")
    if CATALOG not in counts:
        raise DamageError("catalog", "the store's first event is missing")
    if unclaimed := sorted(counts.keys() - claimed):
        raise DamageError("catalog", f"no session has claimed stream {unclaimed[0]}")


class _Audit:
    def __init__(
        self, log: Log, objects: Objects, progress: Callable[[int], None] | None, whole_store: bool
    ) -> None:
        self.objects = objects
        self.progress = progress
        self.whole_store = whole_store
        self.seen_objects: set[str] = set()
        passed = {check: 0 for check in CHECKS if whole_store or check != "catalog"}
        self.report = Report(True, 0, passed, [], [])

    @contextmanager
    def reporting(self, session: str | None) -> Iterator[None]:
        try:
            yield
        except DamageError as error:
            self.fail(error, session)

    def fail(self, error: DamageError, session: str | None, version: int | None = None) -> None:
        error.session, error.version = session, error.version or version
        self.report.ok = False
        self.report.failures.append(Failure(error.check, session, error.version, str(error)))


class _SessionAudit:
    """One pass over a history. A check that fails stops, since all after it would fail too."""

    def __init__(self, audit: _Audit, history: History) -> None:
        self._audit = audit
        self._history = history
        self._standing = rules.Standing()
        self._prompt = empty_prompt()
        self._pieces = Pieces(history, audit.objects)
        self._hasher = _RecipeHasher(self._pieces)
        self._other_renderers = 0
        self._compaction: Record | None = None
        self._bad_objects: set[str] = set()
        # In a whole store, what a fork inherits is counted with the session that owns it.
        self._inherited = history.start.version - 1 if audit.whole_store else 0
        self._checks: dict[str, Callable[[Record], int]] = {
            "payload": self._payload,
            "rules": self._rules,
            "object": self._objects,
            "recipe": self._recipe,
            "projection": self._projection,
        }

    def run(self) -> None:
        audit, name = self._audit, self._history.name
        passed = audit.report.passed
        for record in self._history.read():
            own = record.version > self._inherited
            passed["chain"] += own
            self._pieces.add(record)
            for check, run in tuple(self._checks.items()):
                try:
                    passed[check] += run(record) * own
                except DamageError as error:
                    audit.fail(error, name, record.version)
                    self._stop(record, *(self._checks if check == "payload" else [check]))
                    if not self._checks:
                        break
                except NewerFormatError as error:
                    audit.report.skipped.append(f"session {name!r}, {check}: {error}")
                    del self._checks[check]
            if audit.progress and record.version % 4096 == 0:
                audit.progress(passed["chain"])
        if self._other_renderers:
            audit.report.skipped.append(
                f"session {name!r}, projection: {self._other_renderers} requests were made by a "
                "renderer that this release does not have"
            )

    def _stop(self, record: Record, *checks: str) -> None:
        self._audit.report.skipped.append(
            f"session {self._history.name!r}, {', '.join(checks)}: after event {record.version}"
        )
        for check in checks:
            del self._checks[check]

    def _payload(self, record: Record) -> int:
        if None in record.parts:
            record.part(record.parts.index(None))
        return 1

    def _rules(self, record: Record) -> int:
        self._standing = rules.follow(self._standing, record)
        return 1

    def _objects(self, record: Record) -> int:
        passed = 0
        for source in record.event.sources:
            seen = source in self._audit.seen_objects or source in self._bad_objects
            if isinstance(source, str) and not seen:
                try:
                    for _ in self._audit.objects.chunks(source):
                        pass
                except DamageError as error:  # One bad object says nothing of the next.
                    self._bad_objects.add(source)
                    self._audit.fail(error, self._history.name, record.version)
                else:
                    self._audit.seen_objects.add(source)
                    passed += 1
        return passed

    def _recipe(self, record: Record) -> int:
        if not isinstance(event := record.event, RequestSent) or record.version <= self._inherited:
            return 0
        check_body(record, event, *self._hasher.measure(event.recipe))
        return 1

    def _projection(self, record: Record) -> int:
        prompt, checked = self._prompt, 0
        if isinstance(event := record.event, CompactionStarted):
            self._compaction = record
        elif isinstance(event, RequestSent):
            if (expected := self._expected(event)) is None:
                self._other_renderers += 1
            elif (prompt.url, *expected) == (
                event.url,
                event.recipe,
                record.parts[FIRST_PIECE_PART:],
            ):
                checked = 1
            else:
                detail = f"request {record.header.request} is not what the events call for"
                raise DamageError("projection", detail)
        prompt.apply(record, self._history.read)
        prompt.history.chunks.clear()  # Equal pieces mean equal bytes.
        return checked

    def _expected(self, sent: RequestSent) -> tuple[tuple[Run, ...], list[bytes]] | None:
        """The recipe and the new pieces, if the renderer that made `sent` is one of today's."""
        prompt = self._prompt
        if sent.renderer == prompt.wire.renderer:
            plan = prompt.plan()
            return () if prompt.view.files.due else plan.recipe, plan.pieces
        if self._compaction:
            made = summary_request(prompt.view, self._compaction, self._history.read)
            if made.renderer == sent.renderer:
                return ((prompt.next_piece, len(made.pieces)),), made.pieces
        return None


class _RecipeHasher:
    """Hashes each body from where it leaves the last, by keeping the state after each run."""

    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self._marks: list[tuple[Run, int, hashlib._Hash]] = []

    def measure(self, recipe: tuple[Run, ...]) -> tuple[int, bytes]:
        """The length and the SHA-256 of the body."""
        old, self._marks = self._marks, []
        length, state = 0, hashlib.sha256()
        for index, run in enumerate(recipe):
            done = 0
            if index < len(old) and old[index][0][0] == run[0] and old[index][0][1] <= run[1]:
                (_, done), length, state = old[index]
            if done < run[1]:
                old, state = [], state.copy()
                for data in self._pieces.expand((run[0] + done, run[1] - done)):
                    state.update(data)
                    length += len(data)
            self._marks.append((run, length, state))
        return length, state.digest()

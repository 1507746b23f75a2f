"""Check one session's history against itself and its objects, with no index and no snapshot."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from typing import Self

import msgspec
from msgspec import Struct

from turnlog.attachments.names import safe_name
from turnlog.attachments.objects import Contents
from turnlog.errors import DamageError, NewerFormatError, SessionNotFoundError
from turnlog.projections import branching
from turnlog.projections.files import files_of
from turnlog.projections.prompt import Prompt, empty_prompt
from turnlog.projections.recipes import DIGEST_PART, FIRST_PIECE_PART
from turnlog.projections.summaries import summary_request
from turnlog.projections.transcript import time_of
from turnlog.replay.checks.report import Report
from turnlog.replay.checks.untrusted import as_damage
from turnlog.replay.phrases import count
from turnlog.replay.pieces import Pieces
from turnlog.replay.requests import RecipeHasher, check_body
from turnlog.sessions import rules
from turnlog.sessions.audit_events import Erased
from turnlog.sessions.blocks import object_ids
from turnlog.sessions.events import CompactionStarted, RequestSent, Run
from turnlog.sessions.history import History
from turnlog.sessions.records import Record
from turnlog.sessions.streams import Streams

FOLDS = ("chain", "projection")
BYTES = ("payload", "rules", "object", "recipe")
"""The checks fall into these two halves, which can run side by side."""

TICK = 4096


class Job(Struct, frozen=True):
    name: str
    stream: str
    checks: tuple[str, ...] = (*FOLDS, *BYTES)


class Findings(Struct):
    report: Report
    objects: set[str] = set()
    """Those that were found sound."""


def audit_sessions(
    log: Streams,
    objects: Contents,
    jobs: list[Job],
    audited: Collection[str],
    tick: Callable[[int], None],
) -> Findings:
    """What a fork inherits from one of the `audited` streams is counted with that one.

    `tick` is told of each further number of events that are done.
    """
    findings, histories = Findings(Report()), dict[str, History]()
    checks = {job.stream: job.checks for job in jobs}
    for job in jobs:
        with findings.report.catching(job.name):
            histories[job.stream] = History(log, job.name, job.stream, histories)

    def begin(history: History) -> _SessionAudit:
        inherited = max((f.version for f in history.forks if f.stream in audited), default=0)
        return _SessionAudit(findings, history, objects, checks[history.stream], inherited, tick)

    branching.walk(histories.values(), begin)
    return findings


class _SessionAudit:
    """One pass over a history. A check that fails stops, since all after it would fail too."""

    def __init__(
        self,
        findings: Findings,
        history: History,
        objects: Contents,
        checks: tuple[str, ...],
        inherited: int,
        tick: Callable[[int], None],
    ) -> None:
        self._report, self._sound = findings.report, findings.objects
        self._history = history
        self._contents = objects
        self._inherited = inherited
        self._standing = rules.Standing()
        self._prompt = empty_prompt()
        self._pieces = Pieces(history, objects)
        self._hasher = RecipeHasher(self._pieces)
        self._other_renderers = self._blind = 0
        self._compaction: Record | None = None
        self._bad_objects: set[str] = set()
        self._checks = [check for check in _ORDER if check in checks]
        self._wanted, self._tick = checks, tick
        self._passed = dict.fromkeys(checks, 0)
        self._shareable = True
        """Each fork accounts for an erasure by an event of its own, so must see that for itself."""

    def branch(self, history: History) -> Self | None:
        if not self._shareable or self._bad_objects:
            return None
        twin = branching.copied(self)
        twin._history, twin._inherited = history, history.start.version - 1
        twin._passed, twin._other_renderers = dict.fromkeys(self._wanted, 0), 0
        twin._prompt = msgspec.msgpack.decode(msgspec.msgpack.encode(self._prompt), type=Prompt)
        twin._pieces = self._pieces.branch(history)
        twin._hasher = RecipeHasher(twin._pieces, self._hasher.marks)
        return twin

    def walk(self, after: int) -> Iterator[int]:
        report, name, events = self._report, self._history.name, 0
        try:
            for record in self._history.read(after):
                self._check(record, own := record.version > self._inherited)
                events += own and "chain" in self._wanted
                if own and events % TICK == TICK - 1:
                    self._tick(TICK)
                yield record.version
        except DamageError as error:
            report.fail(error, name)
        except SessionNotFoundError:
            report.fail(DamageError("payload", "the catalog does not log its erasure"), name)
        self._tick(events % TICK)
        for check, passed in (self._passed | {"chain": events}).items():
            report.count(check, passed)
        for number, why in (
            (self._other_renderers, "were made by a renderer that this release does not have"),
            (self._blind, "came between an event and its erasure"),
        ):
            if number:
                report.skipped.append(f"session {name!r}, projection: {number} requests {why}")

    def _check(self, record: Record, own: bool) -> None:
        self._shareable &= not record.erased_by
        for check in self._checks:
            try:
                self._passed[check] += _ORDER[check](self, record) * own
            except NewerFormatError as error:
                self._report.skipped.append(f"session {self._history.name!r}, {check}: {error}")
                self._drop(check)
            except Exception as error:
                self._report.fail(as_damage(error, check, "it"), self._history.name, record.version)
                self._stop(record, *(self._checks if check == "payload" else [check]))
                if not self._checks:
                    return

    def _stop(self, record: Record, *checks: str) -> None:
        self._report.skipped.append(
            f"session {self._history.name!r}, {', '.join(checks)}: after event {record.version}"
        )
        self._drop(*checks)

    def _drop(self, *checks: str) -> None:
        self._checks, self._shareable = [c for c in self._checks if c not in checks], False

    def _payload(self, record: Record) -> int:
        if None in record.parts and not record.erased_by:
            record.part(record.parts.index(None))
        if isinstance(event := record.event, Erased) and record.version > self._inherited:
            who = signed_off(record, event.by, event.reason)
            self._report.erased.append(
                f"session {self._history.name!r}, event {record.version}: content of "
                f"{count(len({version for version, _ in event.parts}), 'earlier event')}, {who}"
            )
        return 1

    def _rules(self, record: Record) -> int:
        self._standing = rules.follow(self._standing, record)
        return 1

    def _objects(self, record: Record) -> int:
        sources = record.event.sources
        for block in files_of(record.event):
            if block.name != safe_name(block.name):
                raise DamageError("object", f"the file name {block.name!r} is a path, or unsafe")
            if not {*object_ids(block)} <= {*sources}:
                raise DamageError("object", f"{block.name!r} is not among the event's sources")
        for source in sources:
            if isinstance(source, str) and not (
                source in self._sound or source in self._bad_objects
            ):
                try:
                    deque(self._contents.chunks(source), maxlen=0)
                    self._sound.add(source)
                except DamageError as error:  # One bad object says nothing of the next.
                    self._bad_objects.add(source)
                    self._report.fail(error, self._history.name, record.version)
        return 0  # They are counted once each, when all sessions are done.

    def _recipe(self, record: Record) -> int:
        self._pieces.add(record)
        if not isinstance(event := record.event, RequestSent) or record.version <= self._inherited:
            return 0
        if record.erased_by and record.parts[DIGEST_PART] is None:
            return 0
        check_body(record, event, *self._hasher.measure(event))
        return 1

    def _projection(self, record: Record) -> int:
        prompt, checked = self._prompt, 0
        if isinstance(event := record.event, CompactionStarted):
            self._compaction = record
        elif isinstance(event, RequestSent) and not record.erased_by:
            checked = self._projected(record, event)
        prompt.apply(record, self._history.read)
        prompt.history.chunks.clear()  # Equal pieces mean equal bytes.
        return checked

    def _projected(self, record: Record, sent: RequestSent) -> bool:
        if sent.aside:  # Another program made it, of messages that are its own affair.
            return False
        if record.version < self._prompt.view.blind_until:
            self._blind += 1
        elif (expected := self._expected(sent)) is None:
            self._other_renderers += 1
        elif (self._prompt.url, *expected) == (
            sent.url,
            sent.recipe,
            record.parts[FIRST_PIECE_PART:],
        ):
            return True
        else:
            detail = f"request {record.header.request} is not what the events call for"
            raise DamageError("projection", detail)
        return False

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


_ORDER: dict[str, Callable[[_SessionAudit, Record], int]] = {
    "payload": _SessionAudit._payload,
    "rules": _SessionAudit._rules,
    "object": _SessionAudit._objects,
    "recipe": _SessionAudit._recipe,
    "projection": _SessionAudit._projection,
}


def signed_off(record: Record, by: str, reason: str) -> str:
    return f"by {by} on {time_of(record):%Y-%m-%d %H:%M} UTC ({reason or 'no reason given'})"

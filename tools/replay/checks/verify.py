"""Check a store, using no index and no snapshot. docs/audit.md says what a clean report proves."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from turnlog.attachments.objects import Objects
from turnlog.errors import DamageError, InvalidArgumentError
from turnlog.place import Place
from turnlog.progress import Progress
from turnlog.projections import custody
from turnlog.projections.catalog import claims, no_such_session
from turnlog.replay.checks import store_audit, workers
from turnlog.replay.checks.report import CHECKS, Report, Signature
from turnlog.replay.checks.session_audit import BYTES, FOLDS, Findings, Job, audit_sessions
from turnlog.replay.proofs import checkpoints
from turnlog.replay.proofs.checkpoints import Checkpoint
from turnlog.sessions.log import CATALOG, Log

if TYPE_CHECKING:
    from turnlog.replay.proofs.notes import PublicKey

Given = Checkpoint | str | bytes
"""A checkpoint, or its text."""


def verify(
    place: Place,
    log: Log,
    objects: Objects,
    session: str | None,
    checkpoint: Given | None,
    key: str | None,
    progress: Progress,
) -> Report:
    """Check one session, or the whole store."""
    if key is not None and checkpoint is None:
        raise InvalidArgumentError("a key can only be held against a checkpoint, so give one too")
    pinned = None if key is None else checkpoints.pinned_key(key)
    if session == "":
        raise no_such_session(log, session)
    report = new_report(*(() if session else ["catalog"]))
    with objects.pins.pinned():  # An erasure that went on meanwhile would look like damage.
        # Each is read before the next, so that what others append cannot look like damage either.
        own, size, names = None, 0, dict[str, str]()
        with report.catching():
            own = None if session else checkpoints.latest(place.home)
        with report.catching():
            size = log.size()
            _read_names(log, names)
        jobs = [Job(name, stream) for stream, name in names.items() if session in (None, name)]
        if session and not jobs and report.ok:
            raise no_such_session(log, session)
        with _auditing(place, log, objects, jobs, size, progress) as findings:
            whole = Report()
            with whole.catching():
                store_audit.check_imports(log, {job.stream for job in jobs}, whole, names.get)
                if not session:
                    _check_catalog(log, size, names, whole)
            check = partial(store_audit.check_checkpoint, place.home, log, size, name_of=names.get)
            if (against := own if checkpoint is None else checkpoint) is not None:
                with whole.catching():
                    check(given := parsed(against))
                    whole.count("checkpoint", given.size)
                    check_signer(report, given, pinned, asked=checkpoint is not None)
                    if later := size - given.size:
                        whole.notes.append(f"{later:,} later events are in no checkpoint yet.")
            add_findings(report, jobs, findings())
    report.merge(whole)
    return report


def new_report(*more: str) -> Report:
    return Report(passed={check: 0 for check in CHECKS if check in (*FOLDS, *BYTES, *more)})


def add_findings(report: Report, jobs: list[Job], findings: list[Findings]) -> None:
    """In one order, however the jobs were shared out."""
    together = Report()
    for found in findings:
        together.merge(found.report)
    together.failures.sort(key=lambda failure: failure.session or "")
    together.erased.sort(key=lambda line: line.partition(", event ")[0])
    together.skipped.sort()
    report.merge(together)
    report.sessions = len(jobs)
    report.passed["object"] = len({object_id for found in findings for object_id in found.objects})


def parsed(checkpoint: Given) -> Checkpoint:
    return Checkpoint.parse(checkpoint.text if isinstance(checkpoint, Checkpoint) else checkpoint)


def check_signer(
    report: Report, checkpoint: Checkpoint, pinned: "PublicKey | None", *, asked: bool = True
) -> None:
    established = pinned is not None and checkpoint.is_signed_by(pinned)
    report.signature = Signature(checkpoint.origin, checkpoint.size, checkpoint.key, established)
    if pinned is not None and not established:
        raise DamageError("checkpoint", f"it is signed by {checkpoint.key}, not by the pinned key")
    if not asked:
        report.notes.append(
            "The checkpoint is the home's own last one, so it shows accidents but not forgery."
        )
    elif not established:
        report.notes.append(
            "The signer is not established: anyone can make a key, and none was pinned. "
            f"The signature is valid for {checkpoint.key}"
        )


def counter(progress: Progress, total: int) -> Callable[[int], None]:
    done = 0

    def tick(events: int) -> None:
        nonlocal done
        progress("Verifying events", done := done + events, max(done, total))

    return tick


def _read_names(log: Log, names: dict[str, str]) -> None:
    taken = set()
    for claim, record in claims(log):
        if claim.name in taken or claim.stream in names:
            raise DamageError("catalog", f"{claim.name!r} is claimed twice", record.version)
        taken.add(claim.name)
        names[claim.stream] = claim.name


def _check_catalog(log: Log, size: int, names: dict[str, str], report: Report) -> None:
    store_audit.check_erasures(log, report)
    imported = custody.imported_upto(log)
    known = {CATALOG, *names, *imported, *custody.erased_streams(log)}
    store_audit.check_ledger(log, size, known, names.get)
    report.count("catalog", len(names))


def _auditing(
    place: Place, log: Log, objects: Objects, jobs: list[Job], size: int, progress: Progress
) -> AbstractContextManager[Callable[[], list[Findings]]]:
    lengths = {}
    if size >= workers.MIN_EVENTS:
        lengths = log.recorder.lengths(jobs[0].stream if len(jobs) == 1 else None)
    total = sum(lengths.get(job.stream, 0) for job in jobs)
    tick = counter(progress, total)
    audited = {job.stream for job in jobs}

    def alone() -> list[Findings]:
        return [audit_sessions(log, objects, jobs, audited, tick)]

    if total >= workers.MIN_EVENTS and workers.cores() > 1:
        return workers.working(place, log, jobs, lengths, tick, alone)
    return nullcontext(alone)

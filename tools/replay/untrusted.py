"""The folds trust what a store wrote. On forged events, whose hashes are right, they can fail in
any way, and an audit must report that as damage."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from turnlog.attachments.objects import Contents
from turnlog.errors import DamageError, TurnlogError
from turnlog.replay.report import Report
from turnlog.replay.session_audit import Findings, Job, audit_sessions
from turnlog.sessions.streams import Streams


@contextmanager
def readable(what: str) -> Iterator[None]:
    try:
        yield
    except (TurnlogError, OSError, MemoryError):
        raise
    except Exception as error:
        raise DamageError("payload", f"{what} cannot be read: {error!r:.200}") from error


def audit(
    log: Streams,
    objects: Contents,
    jobs: list[Job],
    audited: Collection[str],
    tick: Callable[[int], None],
) -> Findings:
    """`audit_sessions`. If it breaks down, the jobs are done one by one to find the cause."""
    findings = Findings(Report())
    try:
        with readable("an event"):
            return audit_sessions(log, objects, jobs, audited, tick)
    except DamageError as error:
        if len(jobs) == 1:
            findings.report.fail(error, jobs[0].name)
            return findings
    for job in jobs:
        found = audit(log, objects, [job], audited, tick)
        findings.report.merge(found.report)
        findings.objects |= found.objects
    return findings

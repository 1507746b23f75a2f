"""Audit a large store on every core. Run as a module, this is one of the workers."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import msgspec
from msgspec import Struct

from turnlog.errors import DamageError, StorageError
from turnlog.place import Place
from turnlog.replay.checks.session_audit import BYTES, FOLDS, Findings, Job, audit_sessions
from turnlog.sessions.log import Log

MIN_EVENTS = 30_000
"""With fewer, starting the workers takes longer than it saves."""
_MAX_WORKERS = 8


class _Share(Struct):
    place: Place
    audited: list[str]
    jobs: list[Job] = []
    events: int = 0


def cores() -> int:
    return min(len(os.sched_getaffinity(0)) if sys.platform == "linux" else 2, _MAX_WORKERS)


@contextmanager
def working(
    place: Place,
    log: Log,
    jobs: list[Job],
    lengths: dict[str, int],
    tick: Callable[[int], None],
    alone: Callable[[], list[Findings]],
) -> Iterator[Callable[[], list[Findings]]]:
    """Start the jobs. What it gives waits for their findings.

    One half of a session's checks cannot stop the other, and would report all that follows from the
    first fault. So if such a session is damaged, the jobs are done again `alone`.
    """
    command = [sys.executable, "-P", "-m", __name__]
    with ThreadPoolExecutor(cores()) as threads, ExitStack() as stack:
        futures, shares = [], _shares(place, _families(log, jobs), lengths)
        halved = {job.name for share in shares for job in share.jobs if job.checks == BYTES}
        for share in shares:
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(worker)
            stack.callback(worker.kill)
            futures.append(threads.submit(_hear, worker, share, tick))

        def findings() -> list[Findings]:
            found = [future.result() for future in futures]
            damaged = {failure.session for each in found for failure in each.report.failures}
            return alone() if damaged & halved else found

        yield findings


def _shares(place: Place, families: list[list[Job]], lengths: dict[str, int]) -> list[_Share]:
    """A family that is more than one worker's share is checked in two halves."""
    audited = [job.stream for family in families for job in family]
    shares = [_Share(place, audited) for _ in range(cores())]
    sized = [(sum(lengths.get(job.stream, 0) for job in family), family) for family in families]
    fair = sum(length for length, _ in sized) / len(shares)
    for length, family in sorted(sized, key=lambda pair: -pair[0]):
        for checks in (FOLDS, BYTES) if length > 1.5 * fair else ((*FOLDS, *BYTES),):
            share = min(shares, key=lambda share: share.events)
            share.jobs += [Job(job.name, job.stream, checks) for job in family]
            share.events += length
    return [share for share in shares if share.jobs]


def _families(log: Log, jobs: list[Job]) -> list[list[Job]]:
    """Forks stay with their parents, whose events they share."""
    families: dict[str, list[Job]] = {}
    roots: dict[str, str] = {}
    for job in jobs:
        parent = None
        with suppress(DamageError):  # Its worker will say so.
            parent = log.first(job.stream).header.parent
        root = roots[job.stream] = roots.get(parent.stream, job.stream) if parent else job.stream
        families.setdefault(root, []).append(job)
    return list(families.values())


def _hear(
    worker: "subprocess.Popen[bytes]", share: _Share, tick: Callable[[int], None]
) -> Findings:
    assert worker.stdin and worker.stdout  # noqa: PT018
    with worker.stdin:
        worker.stdin.write(msgspec.json.encode(share))
    for line in worker.stdout:
        if not isinstance(said := msgspec.json.decode(line, type=int | Findings), int):
            assert isinstance(said, Findings)
            return said
        tick(said)
    raise StorageError("a worker stopped before it had checked its sessions")


def _say(value: int | Findings) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    _share = msgspec.json.decode(sys.stdin.buffer.read(), type=_Share)
    with closing(_share.place.log(None)) as _log:
        _say(audit_sessions(_log, _share.place.objects(_log), _share.jobs, {*_share.audited}, _say))

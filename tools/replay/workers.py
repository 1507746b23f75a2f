"""Audit a large store on every core. Run as a module, this is one of the workers."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import msgspec
from msgspec import Struct

from turnlog.errors import StorageError
from turnlog.place import Place
from turnlog.replay.session_audit import BYTES, FOLDS, Findings, Job, audit_sessions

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
        futures, shares = [], _shares(place, jobs, lengths)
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


def _shares(place: Place, jobs: list[Job], lengths: dict[str, int]) -> list[_Share]:
    """A session that is more than one worker's share is checked in two halves."""
    audited = [job.stream for job in jobs]
    shares = [_Share(place, audited) for _ in range(cores())]
    fair = sum(lengths.get(stream, 0) for stream in audited) / len(shares)
    for job in sorted(jobs, key=lambda job: -lengths.get(job.stream, 0)):
        length = lengths.get(job.stream, 0)
        for checks in (FOLDS, BYTES) if length > 1.5 * fair else (job.checks,):
            share = min(shares, key=lambda share: share.events)
            share.jobs.append(Job(job.name, job.stream, checks))
            share.events += length
    return [share for share in shares if share.jobs]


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

"""Do a job in a process of its own. Run as a module, this is that process.

It is given an `_Order` as JSON, and answers with a line for each step, then one for the outcome.
"""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import TypeVar, cast, get_type_hints
from uuid import UUID

import msgspec
import trio
from msgspec import Raw, Struct

from turnlog.api import Store
from turnlog.errors import StorageError, TurnlogError
from turnlog.host.faults import problem_of, unexpected, whereabouts
from turnlog.host.jobs import AnyJob, Job
from turnlog.host.refusals import Problem, RelayedError
from turnlog.place import Place
from turnlog.progress import Progress, unheard
from turnlog.sessions.payloads import to_json

_STEP_SECONDS = 0.05

_workers = trio.CapacityLimiter(2)

_T = TypeVar("_T")


class _Order(Struct):
    place: Place
    actor: UUID | None
    job: AnyJob


class _Step(Struct, tag=True):
    doing: str
    done: int
    total: int


class _Done(Struct, tag=True):
    result: Raw


class _Refused(Struct, tag=True):
    problem: Problem


class _Fault(Struct, tag=True):
    where: str


_Outcome = _Done | _Refused | _Fault
_lines: "msgspec.json.Decoder[_Step | _Outcome]" = msgspec.json.Decoder(_Step | _Outcome)


async def perform(
    store: Store, job: Job[_T], progress: Progress = unheard, descriptors: Sequence[int] = ()
) -> _T:
    """Cancelling kills the worker, which the store survives as it does any crash."""
    order = msgspec.json.encode(_Order(store.place, store.actor, cast(AnyJob, job)))
    if not _workers.available_tokens:
        progress("Waiting for other jobs", 0, 0)
    async with _workers:
        outcome = await _outcome_of(order, progress, descriptors)
    match outcome:
        case _Done(result):
            return cast(_T, msgspec.json.decode(result, type=get_type_hints(job.run)["return"]))
        case _Refused(problem):
            raise RelayedError(problem)
        case _Fault(where):
            raise RelayedError(unexpected(where))
    raise StorageError("the job's process stopped before it had finished. Try again.")


async def _outcome_of(
    order: bytes, progress: Progress, descriptors: Sequence[int]
) -> _Outcome | None:
    async def run(task_status: trio.TaskStatus[trio.Process]) -> None:
        await trio.run_process(
            [sys.executable, "-P", "-m", __name__],
            stdin=order,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # A traceback may quote anyone.
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C is for the host, which then drains.
            check=False,
            task_status=task_status,
        )

    outcome, unfinished = None, bytearray()
    async with trio.open_nursery() as nursery:
        worker = await nursery.start(run)
        async with worker.stdout:
            async for chunk in worker.stdout:
                unfinished += chunk
                if b"\n" in chunk:
                    *lines, unfinished = unfinished.split(b"\n")
                    for said in map(_lines.decode, lines):
                        if isinstance(said, _Step):
                            progress(said.doing, said.done, said.total)
                        else:
                            outcome = said
    return outcome


def _say(line: _Step | _Outcome) -> None:
    sys.stdout.buffer.write(to_json(line) + b"\n")
    sys.stdout.buffer.flush()


def _work(order: _Order) -> _Outcome:
    last, due = "", 0.0

    def progress(doing: str, done: int, total: int) -> None:
        nonlocal last, due
        if doing != last or time.monotonic() > due:
            last, due = doing, time.monotonic() + _STEP_SECONDS
            _say(_Step(doing, done, total))

    if not order.job.blocks_writers:
        os.nice(10)
    try:
        urls = {"database_url": order.place.database_url, "objects_url": order.place.objects_url}
        with Store(order.place.home, create=False, actor=order.actor, **urls) as store:
            return _Done(Raw(to_json(order.job.run(store, progress))))
    except TurnlogError as error:
        return _Refused(problem_of(error))
    except Exception as error:
        return _Fault(whereabouts(error))


if __name__ == "__main__":
    _say(_work(msgspec.json.decode(sys.stdin.buffer.read(), type=_Order)))

"""The worker process: runs one parser at a time, under caps that the kernel enforces."""

import errno
import os
import queue
import resource
import signal
import sys
import threading
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

from msgspec import json

from turnlog.attachments.extractors import limits
from turnlog.attachments.extractors.failures import ExtractionError, damaged
from turnlog.attachments.extractors.jobs import READY, CountPages, Done, Failed, Job, Reply
from turnlog.attachments.extractors.kinds import EXTRACTORS
from turnlog.attachments.extractors.output import write


def serve() -> None:
    os.nice(5)  # A host's small calls come first.
    replies = os.dup(1)
    os.dup2(2, 1)  # What a parser prints must not pass for a reply.
    for cap, most in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_DATA, limits.MEMORY.most * limits.MIB),
    ):
        with suppress(ValueError):  # A lower cap is already in force.
            resource.setrlimit(cap, (most, most))
    # The default action ends the process, even inside native code.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    jobs = queue.SimpleQueue[Job]()
    threading.Thread(target=_listen, args=[jobs], daemon=True).start()
    os.write(replies, READY)
    while True:
        job = jobs.get()
        signal.setitimer(signal.ITIMER_PROF, limits.TIME.most)
        os.write(replies, json.encode(_reply(job)) + b"\n")


def _listen(jobs: queue.SimpleQueue[Job]) -> None:
    """The pipe closes however the host ends, and that ends a job under way too."""
    try:
        for line in sys.stdin.buffer:
            jobs.put(json.decode(line, type=Job))
    finally:
        os._exit(0)


def _reply(job: Job) -> Reply:
    try:
        return Done(int(_run(job)))
    except BaseException as error:  # A panic in a Rust parser is not an Exception.
        failure = _explained(error)
        return Failed(failure.reason, failure.cause)


def _run(job: Job) -> int:
    path = Path(os.fsdecode(job.path))
    with path.open("rb") as file:
        empty = not file.read(1)
    if isinstance(job, CountPages):
        from turnlog.attachments.extractors.pdf_structure import count_pages

        return count_pages(path)
    if empty:
        raise ExtractionError("no_text", "it is empty")
    extractor = EXTRACTORS[job.kind]
    read = import_module(f"{__package__}.{extractor.module}").read
    with open(job.out, "r+b") as out, closing(read(path)) as pieces:
        return write(pieces, extractor, out, job.limit)


def _explained(error: BaseException) -> ExtractionError:
    match error:
        case ExtractionError():
            return error
        case MemoryError():
            return limits.MEMORY.passed()
        case ImportError():
            return ExtractionError("outage", "a library that reads it is missing or broken")
        # A damaged offset in a file leads to a seek that the system calls invalid.
        case OSError(errno=int(number)) if number != errno.EINVAL:
            return ExtractionError("outage", f"the system refused: {os.strerror(number).lower()}")
    return damaged()

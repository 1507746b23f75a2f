"""The host's side of extraction: a few worker processes, started on demand and reused."""

import atexit
import os
import selectors
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, json

from turnlog.attachments.extractors import limits
from turnlog.attachments.extractors.failures import ExtractionError, damaged
from turnlog.attachments.extractors.jobs import READY, CountPages, Extract, Failed, Job, Reply
from turnlog.attachments.extractors.kinds import EXTRACTORS, Kind

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__package__}.worker import serve; serve()"
# Libraries that reserve memory for each core would spend the cap on nothing.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
_CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP}
_REPLY: json.Decoder[Reply] = json.Decoder(Reply)


def extract(path: Path, kind: Kind, out: Path, limit: int | None = None) -> bool:
    """Write a file's text to `out` as UTF-8, and return whether that is all of it.

    Text of more than `limit` bytes is cut at the first character past the limit. Blocks, and is
    thread-safe. After an `ExtractionError`, what `out` holds means nothing.
    """
    if kind not in EXTRACTORS:
        raise ExtractionError("no_text", f"{kind} files have no text to extract")
    return bool(_pool.run(Extract(bytes(path.absolute()), kind, bytes(out.absolute()), limit)))


def inspect_pdf(path: Path) -> int:
    """The number of pages. Any encryption is an error here, since providers refuse it."""
    return _pool.run(CountPages(bytes(path.absolute())))


class _Worker:
    def __init__(self) -> None:
        self.retirement: threading.Timer | None = None
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, *map(os.path.abspath, sys.path)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | _ENVIRONMENT,
                start_new_session=True,  # A Ctrl-C at the terminal is for the host to handle.
            )
        except OSError as error:
            raise _not_started() from error
        assert self.process.stdin
        assert self.process.stdout
        self._jobs, self._replies = self.process.stdin, self.process.stdout
        self._ready = False

    def ask(self, job: Job) -> Reply:
        if not self._ready and self._receive() != READY:
            raise _not_started()
        self._ready = True
        with suppress(BrokenPipeError):
            self._jobs.write(json.encode(job) + b"\n")
        try:
            return _REPLY.decode(self._receive())
        except DecodeError:
            self.stop()
            raise _cause_of_death(-self.process.returncode) from None

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.disconnect()

    def disconnect(self) -> None:
        self._jobs.close()
        self._replies.close()

    def _receive(self) -> bytes:
        with selectors.DefaultSelector() as selector:
            selector.register(self._replies, selectors.EVENT_READ)
            if not selector.select(limits.WAIT_SECONDS):
                raise ExtractionError("outage", "the process that reads it did not answer in time")
        return self._replies.readline()


class _Pool:
    def __init__(self) -> None:
        self._places = threading.BoundedSemaphore(limits.WORKERS)
        self._lock = threading.Lock()
        self.idle: list[_Worker] = []

    def run(self, job: Job) -> int:
        with self._places:
            worker = self._take()
            try:
                reply = worker.ask(job)
            except BaseException:
                worker.stop()
                raise
            if isinstance(reply, Failed) and reply.reason in ("too_large", "outage"):
                worker.stop()  # It may hold much memory, or half an import.
            else:
                self._keep(worker)
        if isinstance(reply, Failed):
            raise ExtractionError(reply.reason, reply.cause)
        return reply.value

    def retire(self, worker: _Worker) -> None:
        with self._lock:
            if worker in self.idle:
                self.idle.remove(worker)
                worker.stop()

    def _take(self) -> _Worker:
        with self._lock:
            while self.idle:
                worker = self.idle.pop()
                if worker.retirement:
                    worker.retirement.cancel()
                if worker.process.poll() is None:
                    return worker
                worker.stop()
        return _Worker()

    def _keep(self, worker: _Worker) -> None:
        with self._lock:
            self.idle.append(worker)
            worker.retirement = threading.Timer(limits.IDLE_SECONDS, self.retire, [worker])
            worker.retirement.daemon = True
            worker.retirement.start()


def _not_started() -> ExtractionError:
    return ExtractionError("outage", "the process that reads it could not start")


def _cause_of_death(number: int) -> ExtractionError:
    if number == signal.SIGPROF:
        return limits.TIME.passed()
    if number == signal.SIGABRT:  # How native parsers end when they are refused memory.
        return limits.MEMORY.passed()
    if number in _CRASHES:
        return damaged()
    return ExtractionError("outage", "the process that reads it was stopped")


def _start_afresh() -> None:
    """A forked child must not talk to its parent's workers."""
    global _pool
    for worker in _pool.idle:
        worker.disconnect()
        worker.process.returncode = 0
    _pool = _Pool()


@atexit.register
def _retire_all() -> None:
    for worker in list(_pool.idle):
        _pool.retire(worker)


_pool = _Pool()
os.register_at_fork(after_in_child=_start_afresh)

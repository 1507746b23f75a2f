"""Start the sandbox, hold it to its time and output, and take what comes back."""

import json
import os
import selectors
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import IO

import msgspec
from msgspec import Struct

from turnlog.errors import ToolError
from turnlog.runtime.sandbox.guest.terms import Cap, Limits, Report
from turnlog.runtime.sandbox.mounts import GUEST, View, interpreter, mount_options, packages

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 10
"""For the warden to report, once it is told to stop."""

_ISOLATION = [
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--as-pid-1", "--hostname", "sandbox"),
]
_ENVIRONMENT = {
    "HOME": "/tmp",
    "USER": "sandbox",
    "LANG": "C.UTF-8",
    "PYTHONUTF8": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "MPLBACKEND": f"module://{GUEST.name}.figures",
    "MPLCONFIGDIR": "/dev/shm/matplotlib",
    # Left alone, these libraries take a thread and a large reserve of memory for every core.
    "OMP_NUM_THREADS": "2",
    "OPENBLAS_NUM_THREADS": "2",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
_PROBE = "import os; os.waitpid(os.fork() or os._exit(0), 0)"


class Outcome(Struct, frozen=True):
    printed: str
    report: Report | None
    """None if the sandbox itself failed."""
    contents: list[bytes]
    """Of the report's files."""


@cache
def sandbox_problem() -> str | None:
    """Why code cannot be run here, and what to do. None if a trial run works. The first blocks."""
    if sys.platform != "linux":
        return "The sandbox needs Linux: run turnlog in a Linux virtual machine with bubblewrap."
    if shutil.which("bwrap") is None:
        return (
            "The sandbox needs bubblewrap, which is not installed: "
            "run `apt install bubblewrap` or `dnf install bubblewrap`."
        )
    try:
        outcome = run(_PROBE, View(), Limits(seconds=20))
        if outcome.report and outcome.report.status == 0:
            return None
        cause = outcome.printed.strip().rpartition("\n")[2] or "no cause was given"
    except OSError as error:
        cause = str(error)
    return (
        f"The sandbox does not start ({cause}): it needs bubblewrap 0.8, libseccomp 2.5 and "
        "Linux 5.5 or later, with user namespaces allowed by the system and by any container."
    )


def run(
    source: str, view: View, limits: Limits, check_cancelled: Callable[[], None] = lambda: None
) -> Outcome:
    """Blocks until the sandbox is gone. If `check_cancelled` raises, the sandbox is killed.

    The kernel kills it when the thread that started it ends, so that thread must be this one.
    """
    printed = _Printed(limits.shown_bytes)
    with (
        tempfile.TemporaryFile() as job,
        tempfile.TemporaryFile(dir=view.shelf) as returned,
    ):
        terms = {"source": source, "limits": limits, "as_root": os.geteuid() == 0}
        job.write(json.dumps(terms).encode())
        job.seek(0)
        with _start(view, limits, job.fileno(), returned.fileno()) as sandbox:
            try:
                caps = _attend(sandbox, printed, limits, check_cancelled)
            except BaseException:
                sandbox.kill()
                raise
        if sandbox.returncode != 0:
            return Outcome(str(printed), None, [])
        return _outcome(str(printed), caps, returned)


def _start(view: View, limits: Limits, *descriptors: int) -> subprocess.Popen[bytes]:
    if (bubblewrap := shutil.which("bwrap")) is None:
        raise ToolError("bubblewrap is no longer installed")
    environment = _ENVIRONMENT | {
        "PATH": f"{interpreter().parent}:/usr/bin:/bin",
        "PYTHONPATH": os.pathsep.join(map(str, [GUEST.parent, *packages()])),
    }
    # With -S no .pth file runs, and with -P nothing is imported from the working folder.
    python = [str(interpreter()), "-S", "-P", "-m", GUEST.name, *map(str, descriptors)]
    return subprocess.Popen(
        [bubblewrap, *_ISOLATION, *mount_options(view, limits), *python],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=descriptors,
        env=environment,
        start_new_session=True,
    )


def _attend(
    sandbox: subprocess.Popen[bytes],
    printed: "_Printed",
    limits: Limits,
    check_cancelled: Callable[[], None],
) -> list[Cap]:
    """Read the output to its end. Gives the cap for which the code was stopped, if any."""
    assert sandbox.stdin
    assert sandbox.stdout
    caps, deadline = list[Cap](), time.monotonic() + limits.seconds
    with selectors.DefaultSelector() as selector:
        selector.register(sandbox.stdout, selectors.EVENT_READ)
        while True:
            check_cancelled()
            if selector.select(_POLL_SECONDS):
                if not (chunk := sandbox.stdout.read(2**16)):
                    return caps
                printed.add(chunk)
            late = time.monotonic() > deadline
            if caps and late:
                sandbox.kill()
                return caps
            if not caps and (late or printed.size > limits.printed_bytes):
                caps.append("seconds" if late else "printed_bytes")
                deadline = time.monotonic() + _GRACE_SECONDS
                with suppress(BrokenPipeError):
                    sandbox.stdin.write(b".")


def _outcome(printed: str, caps: list[Cap], returned: IO[bytes]) -> Outcome:
    returned.seek(0)
    report = msgspec.json.decode(returned.readline(), type=Report)
    if report.status is None:
        report.caps.extend(caps)
    return Outcome(printed, report, [returned.read(size) for _, size in report.files])


class _Printed:
    """The start and the end of the output, since an error comes last."""

    def __init__(self, shown: int) -> None:
        self._half = shown // 2
        self._kept = bytearray()
        self.size = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._kept += chunk
        del self._kept[self._half : -self._half]

    def __str__(self) -> str:
        cut = self.size - len(self._kept)
        notice = f"\n[{cut:,} bytes of output are left out here.]\n".encode() if cut else b""
        return (self._kept[: self._half] + notice + self._kept[self._half :]).decode(
            errors="replace"
        )

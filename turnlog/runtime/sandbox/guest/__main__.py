"""The warden: process 1 of the sandbox. It starts the code, holds it to its caps, and reports.

The code cannot signal or trace it, and when it ends, the kernel ends everything else in here.
Standard input is a lifeline: a byte on it, or its end, means stop.
"""

import json
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from . import products, program, usage
from .syscalls import Gate, confine, set_traceable
from .terms import Cap, Limits

_POLL_SECONDS = 0.02


def main(job_descriptor: int, report_descriptor: int) -> None:
    with open(job_descriptor, "rb") as file:
        job = json.load(file)
    limits, given = Limits(*job["limits"]), set(os.listdir())
    # Process 1 gets only the signals that it has handlers for.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    set_traceable(False)
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        os.close(report_descriptor)
        ours.close()
        program.prepare(limits)
        with theirs:
            listener = confine(as_root=job["as_root"])
            socket.send_fds(theirs, [b"."], [listener])
            os.close(listener)
        set_traceable(True)
        sys.exit(program.run(job["source"]))
    theirs.close()
    if not (listeners := socket.recv_fds(ours, 1, 1)[1]):
        sys.exit(1)
    status, caps = _watch(child, Gate(listeners[0]), limits)
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(-1, signal.SIGKILL)
        while True:
            os.wait()
    with open(report_descriptor, "wb") as file:
        products.send(file, status, sorted(caps), given, limits)


def _watch(child: int, gate: Gate, limits: Limits) -> tuple[int | None, set[Cap]]:
    """Wait until the code ends or must be stopped. Gives its status, and the caps that it met."""
    caps, due = set[Cap](), 0.0
    while True:
        ready = select.select([sys.stdin, gate], [], [], _POLL_SECONDS)[0]
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return os.waitstatus_to_exitcode(ended[1]), caps
        if sys.stdin in ready:
            return None, caps
        if gate in ready:
            room = len(usage.tasks()) < limits.tasks
            if gate.answer(allow=room) and not room:
                caps.add("tasks")
        if time.monotonic() >= due:
            if cap := usage.exceeded(limits):
                return None, caps | {cap}
            due = time.monotonic() + _POLL_SECONDS


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

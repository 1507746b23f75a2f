"""A forked process that does some work when it is told to, and reports as it goes."""

import json
import os
import resource
import signal
import socket
import traceback
from collections import defaultdict
from collections.abc import Callable
from typing import Self

from turnlog.errors import TurnlogError

STUCK_SECONDS = 120
MEMORY_BYTES = 4 * 2**30


class Line:
    """The victim's end. A report is one `sendto`, which shows in a trace and is never failed."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end

    def report(self, kind: str, value: object = None) -> None:
        self._end.sendall(json.dumps([kind, value]).encode() + b"\n")

    def pause(self) -> None:
        self.report("paused")
        if not self._end.recv(1):
            os._exit(1)

    def attempt(self, work: Callable[[], object]) -> None:
        """A typed error is an answer. Any other is a problem."""
        try:
            work()
        except TurnlogError as error:
            self.report("refused", error.code)


class Victim:
    """It starts paused. Leaving the `with` block kills it, if it still runs."""

    def __init__(self, work: Callable[[Line], object]) -> None:
        self.reports: dict[str, list] = defaultdict(list)
        self._end, theirs = socket.socketpair()
        self.pid = os.fork()
        if not self.pid:
            self._end.close()
            _live(work, Line(theirs))
        theirs.close()
        self._lines = self._end.makefile("rb")
        self.listen()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        self._lines.close()
        self._end.close()

    def go(self) -> None:
        self._end.send(b".")

    def listen(self, until: str = "paused") -> None:
        """Take its reports up to one of this kind, or else until it ends."""
        for line in self._lines:
            kind, value = json.loads(line)
            if kind == until:
                return
            self.reports[kind].append(value)

    def finish(self) -> list[str]:
        """Let it run to its end, and give its problems."""
        if not self.reports["ended"]:
            self.go()
            self.listen()
        return self.reports["problem"] if self.reports["ended"] else ["it crashed, or was stuck"]


def _live(work: Callable[[Line], object], line: Line) -> None:
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(STUCK_SECONDS)
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        line.pause()
        try:
            work(line)
        except Exception as error:
            line.report("problem", "".join(traceback.format_exception(error, limit=-4)))
        line.report("ended")
    finally:
        os._exit(0)

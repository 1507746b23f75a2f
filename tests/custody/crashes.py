"""Run a statement in a process that gets SIGKILL as soon as one of its steps has returned."""

import os
import signal
import subprocess
import sys

from turnlog import Store
from turnlog.attachments.index import Index
from turnlog.attachments.objects import Objects
from turnlog.sessions.recorder import Rewrite
from turnlog.sessions.sqlite import SQLiteRecorder

_OWNERS = {owner.__name__: owner for owner in (Index, Objects, Rewrite, SQLiteRecorder)}


def killed_after(step, statement, *args, calls=1):
    """`step` is such as "Objects.remove". The statement can use `Store` and `args`."""
    command = [sys.executable, __file__, step, str(calls), statement, *args]
    assert subprocess.run(command).returncode == -signal.SIGKILL


def _run(step, calls, statement, *args):
    owner, name = step.split(".")
    method, results = getattr(_OWNERS[owner], name), []

    def fatal(*given):
        results.append(method(*given))
        if len(results) == int(calls):
            os.kill(os.getpid(), signal.SIGKILL)
        return results[-1]

    setattr(_OWNERS[owner], name, fatal)
    exec(statement, {"Store": Store, "args": args})


if __name__ == "__main__":
    _run(*sys.argv[1:])

"""Run a statement in a process that gets SIGKILL as soon as one of its steps has returned."""

import os
import signal
import subprocess
import sys
from pkgutil import resolve_name

import turnlog


def killed_after(step, statement, *args, calls=1):
    """`step` is such as "attachments.objects:Objects.remove". The statement can use `args`."""
    command = [sys.executable, "-P", __file__, step, str(calls), statement, *args]
    assert subprocess.run(command).returncode == -signal.SIGKILL


def _run(step, calls, statement, *args):
    path, _, name = step.rpartition(".")
    owner = resolve_name(f"turnlog.{path}")
    method, results = getattr(owner, name), []

    def fatal(*given):
        results.append(method(*given))
        if len(results) == int(calls):
            os.kill(os.getpid(), signal.SIGKILL)
        return results[-1]

    setattr(owner, name, fatal)
    exec(statement, {"Store": turnlog.Store, "migrate": turnlog.migrate, "args": args})


if __name__ == "__main__":
    _run(*sys.argv[1:])

"""Stop a migration with SIGKILL, as soon as one of its steps has returned."""

import os
import signal
import subprocess
import sys
from pkgutil import resolve_name

from turnlog import migrate


def killed_after(step, home, urls, *, back=False):
    """`step` is such as "turnlog.migration:LogMove.copy"."""
    env = os.environ | {f"TURNLOG_{name.upper()}": url for name, url in urls.items()}
    command = [sys.executable, "-P", __file__, step, home, "back" * back]
    assert subprocess.run(command, env=env).returncode == -signal.SIGKILL


def _run(step, home, back):
    owner, _, name = step.rpartition(".")
    method = resolve_name(step)

    def fatal(*given):
        method(*given)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(resolve_name(owner), name, fatal)
    migrate(home, back=bool(back))


if __name__ == "__main__":
    _run(*sys.argv[1:])

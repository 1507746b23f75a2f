"""Watch a process's system calls with strace, and fail some of them."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

WRITES = {"write", "pwrite64", "writev", "pwritev", "ftruncate", "fallocate", "sendfile"}
SYNCS = {"fsync", "fdatasync"}
OPENS = {"open", "openat"}
MAKES = {"mkdir", "mkdirat", "link", "linkat"}
RENAMES = {"rename", "renameat", "renameat2"}
REMOVALS = {"unlink", "unlinkat", "rmdir"}
CHANGES = WRITES | SYNCS | OPENS | MAKES | RENAMES | REMOVALS

_CALL = re.compile(r"(\w+)\((.*)\) += (.*)")
_DESCRIPTOR = re.compile(r"\d+<(.*?)>")
_NAME = re.compile(r'(?:<([^>]*)>, )?"([^"]*)"')


@dataclass(frozen=True)
class Call:
    thread: int
    name: str
    arguments: str
    result: str

    @property
    def injected(self) -> bool:
        return "(INJECTED)" in self.result

    @property
    def paths(self) -> list[Path]:
        """What it acts on. For a link or a rename, the new name is last."""
        if descriptor := self.name in WRITES | SYNCS and _DESCRIPTOR.match(self.arguments):
            return [Path(descriptor[1])]
        return [Path(folder, name) for folder, name in _NAME.findall(self.arguments)]


@contextmanager
def traced(pid: int, file: Path, *injections: str) -> Iterator[list[Call]]:
    """The list is filled at the end. It covers the process's threads, not programs that it runs."""
    if not shutil.which("strace"):
        raise SystemExit("This needs strace. Install it with your system's package manager.")
    names = ",".join(f"?{name}" for name in sorted(CHANGES | {"sendto"}))
    command = ["strace", "-fy", "-b", "execve", "-e", "signal=none", "-e", f"trace={names}"]
    command += [*(f"--inject={injection}" for injection in injections), "-o", file, "-p", str(pid)]
    calls: list[Call] = []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        try:
            if "attached" not in (said := strace.stderr.readline()):
                raise SystemExit(said)
            yield calls
        finally:
            strace.terminate()
            with suppress(subprocess.TimeoutExpired):
                strace.communicate(timeout=10)
            strace.kill()
    calls += parse(file.read_text())


def parse(trace: str) -> Iterator[Call]:
    """In the order that they returned."""
    begun: dict[str, str] = {}
    for line in trace.splitlines():
        thread, text = line.split(maxsplit=1)
        if text.endswith(" <unfinished ...>"):
            begun[thread] = text.removesuffix(" <unfinished ...>")
            continue
        if text.startswith("<... "):
            text = begun.pop(thread, "") + text.partition(" resumed>")[2]
        if found := _CALL.fullmatch(text):
            yield Call(int(thread), *found.groups())

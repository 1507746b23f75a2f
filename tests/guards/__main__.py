"""Each test must pass on a copy of the tree, and fail on a copy that lacks its guard."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from tests.guards.table import GUARDS, ROOT

FOLDERS = ("attachments", "projections", "sessions", "tests", "tools", "turnlog")
# Code that has lost a guard may run away.
SECONDS = 180
MEMORY_BYTES = 4 * 2**30


def outcome(test, edits):
    """What became of the test, and why."""
    with tempfile.TemporaryDirectory() as scratch:
        tree, report = Path(scratch, "tree"), Path(scratch, "report.xml")
        for folder in FOLDERS:
            stale = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / folder, tree / folder, symlinks=True, ignore=stale)
        shutil.copy(ROOT / "pyproject.toml", tree)
        for file, source in edits.items():
            (tree / file).write_text(source)
        options = ["-x", f"--junitxml={report}", f"--basetemp={scratch}/tmp"]
        with subprocess.Popen(
            [sys.executable, "-m", "pytest", *options, test],
            cwd=tree,
            env={**os.environ, "PYTHONPATH": str(tree)},
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            try:
                process.wait(SECONDS)
            except subprocess.TimeoutExpired:
                return "hung", ""
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return reported(report, process.returncode)


def reported(report, status):
    for tag, word in (("failure", "failed"), ("error", "broke"), ("skipped", "was skipped")):
        if report.exists() and (found := ElementTree.parse(report).find(f".//{tag}")) is not None:
            return word, found.get("message", "").partition("\n")[0][:120]
    return ("broke", f"pytest exited with {status}") if status else ("passed", "")


def main(words):
    if not (chosen := [row for row in GUARDS if not words or any(w in row[0] for w in words)]):
        return "No kind of failure in tests/guards/table.toml has such a name."
    resource.setrlimit(
        resource.RLIMIT_DATA, (MEMORY_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1])
    )
    intact, caught = {}, 0
    for failure, guard in chosen:
        if guard.test not in intact:
            intact[guard.test] = outcome(guard.test, {})
        (word, why), when = intact[guard.test], "With"
        if word == "passed":
            (word, why), when = outcome(guard.test, {guard.file: guard.removed()}), "Without"
        caught += (good := (when, word) == ("Without", "failed"))
        print(f"{'caught' if good else 'MISSED'}  {failure} ({guard.file})")
        print(
            f"        {when} the guard, {guard.test.partition('::')[2]} {word}. {why}", flush=True
        )
    print(f"{caught} of {len(chosen)} removals were caught.")
    return int(caught < len(chosen))


sys.exit(main(sys.argv[1:]))

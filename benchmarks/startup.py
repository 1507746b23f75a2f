"""`turnlog --help`, against an empty Typer program that prints its help in the same plain way."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import medians, timed, within

TURNLOG = str(Path(sys.executable).with_name("turnlog"))
EMPTY = "import typer; app = typer.Typer(rich_markup_mode=None); app.command()(lambda: None); app()"


def command(*words) -> float:
    return timed(
        lambda: subprocess.run(
            words, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
    )


def run():
    empty = [sys.executable, "-c", EMPTY, "--help"]
    times = medians(21, lambda: command(TURNLOG, "--help"), lambda: command(*empty))
    yield within("`turnlog --help`", *times, 1.5)

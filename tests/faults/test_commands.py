"""A short, seeded form of each fault command."""

import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")


@pytest.mark.parametrize(
    ("words", "lines"),
    [
        ("kill --kills 14", 14),
        pytest.param("disk --sample 2", 14, marks=needs_strace),
        pytest.param("syncs", 14, marks=needs_strace),
        ("soak --rounds 9", 4),
    ],
)
def test_it_finds_no_problem(words, lines, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, "-m", "faults", *words.split()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[lines:] == ["No problems."]

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from selectors import EVENT_READ, DefaultSelector

import pytest

from tests.attachments.extractors.samples import xlsx
from tests.samples import pdf
from turnlog.attachments.extractors import ExtractionError, extract

linux = pytest.mark.skipif(sys.platform != "linux", reason="finds workers through /proc")

HOST = """
import os, sys, threading, time
from pathlib import Path
from turnlog.attachments.extractors import *
from turnlog.attachments.extractors import limits
path, out = map(Path, sys.argv[1:])
def workers():
    lists = Path("/proc/self/task").glob("*/children")
    return [int(child) for children in lists for child in children.read_text().split()]
def attempt(path=path):
    try:
        return extract(path, "xlsx", out)
    except ExtractionError as error:
        return f"{error.reason}: {error}"
def stalled(then):
    '''Do something while a worker waits for a file that is a pipe.'''
    os.mkfifo(pipe := path.with_name("pipe"))
    thread = threading.Thread(target=lambda: print(attempt(pipe)))
    thread.start()
    with pipe.open("wb"):
        then()
        thread.join()
"""


@pytest.fixture
def host(saved, out, tmp_path):
    """Runs a script with no main guard in a process of its own, and returns what it printed."""

    def run(script):
        (file := tmp_path / "host.py").write_text(HOST + script)
        command = [sys.executable, "-Werror", file, saved(xlsx("<row><c><v>1</v></c></row>")), out]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.stderr == ""
        return done.stdout.splitlines()

    return run


@linux
def test_one_worker_is_reused_and_the_host_imports_no_parser(host):
    script = """
print(attempt(), first := workers(), attempt(), workers() == first, len(first), sep="\\n")
print({"openpyxl", "pypdf", "pypdfium2", "pyarrow", "chardet", "olefile"} & set(sys.modules))
"""
    assert host(script)[2:] == ["True", "True", "1", "set()"]


@linux
@pytest.mark.parametrize(
    ("number", "failure"),
    [
        (signal.SIGKILL, "outage: the process that reads it was stopped"),
        (signal.SIGSEGV, "unparseable: it is damaged"),
        (signal.SIGPROF, "too_large: it is over the limit of 180 seconds"),
    ],
)
def test_the_death_of_a_worker_fails_one_file(host, number, failure):
    first, second = host(f"stalled(lambda: os.kill(workers()[0], {number}))\nprint(attempt())")
    assert first.startswith(failure)
    assert second == "True"


def test_a_worker_that_hangs_is_an_outage(host):
    script = "attempt()\nlimits.WAIT_SECONDS = 0.2\nstalled(lambda: None)"
    assert host(script) == ["outage: the process that reads it did not answer in time"]


def test_a_worker_that_cannot_start_is_an_outage(host):
    failure = "outage: the process that reads it could not start"
    assert host("sys.executable = str(out)\nprint(attempt())") == [failure]


@linux
def test_a_worker_has_a_cap_on_memory(host):
    lines = host("attempt()\nprint(Path(f'/proc/{workers()[0]}/limits').read_text())")
    assert ["Max", "data", "size", str(2**32), str(2**32), "bytes"] in map(str.split, lines)


@linux
def test_an_idle_worker_ends(host):
    script = """
limits.IDLE_SECONDS = 0.01
attempt()
for thread in set(threading.enumerate()) - {threading.current_thread()}:
    thread.join()
print(workers(), attempt())
"""
    assert host(script) == ["[] True"]


@linux
def test_a_busy_worker_ends_with_its_host(out, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    host = subprocess.Popen([sys.executable, "-c", HOST + "attempt()", pipe, out])
    with pipe.open("wb", buffering=0) as held, DefaultSelector() as selector:
        host.kill()
        host.wait()
        selector.register(held, EVENT_READ)  # It fires once the pipe has no reader left.
        assert selector.select(30)


@linux
def test_a_forked_host_gets_a_worker_of_its_own(host):
    script = """
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
attempt()
if os.fork() == 0:
    print(attempt(), len(workers()))
    sys.exit()
os.wait()
print(attempt(), len(workers()))
"""
    assert host(script) == ["True 1", "True 1"]


@linux
def test_a_full_disk_is_an_outage(saved):
    with pytest.raises(ExtractionError, match="no space") as caught:
        extract(saved("text"), "text", Path("/dev/full"))
    assert caught.value.reason == "outage"


def test_callers_in_many_threads_each_get_their_own_text(tmp_path):
    def text(number):
        (path := tmp_path / f"{number}.pdf").write_bytes(pdf(f"File {number}"))
        (out := tmp_path / f"{number}.txt").touch()
        extract(path, "pdf", out)
        return out.read_text()

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(text, range(24))) == [f"[Page 1]\nFile {n}\n" for n in range(24)]

"""What one input may cost. Time is the processor's, so a busy machine makes no difference."""

import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

SECONDS = 10
MORE_BYTES = 512 * 2**20


@contextmanager
def capped():
    data_bytes = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (data_bytes + MORE_BYTES, before[1]))
    handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"it took over {SECONDS} s"))
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_DATA, before)

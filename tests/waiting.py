"""Wait for what another process does."""

import time


def eventually(condition):
    """Gives what `condition` gave, once that is true."""
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return found

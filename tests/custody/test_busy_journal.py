import subprocess
import sys

# Byte 121 of the shared-memory file is the lock that SQLite takes for a checkpoint.
CHECKPOINTER = """
import fcntl, sys
with open(sys.argv[1], "r+b") as file:
    fcntl.lockf(file, fcntl.LOCK_EX, 1, 121)
    print(flush=True)
    sys.stdin.read()
"""


def test_an_erasure_waits_for_another_writers_checkpoint(home, store, session, monkeypatch):
    command = [sys.executable, "-c", CHECKPOINTER, home / "log.sqlite3-shm"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        monkeypatch.setattr("time.sleep", lambda _: other.stdin.close())
        store.erase("s")
        assert other.stdin.closed
    assert (store.sessions(), store.verify().failures) == ([], [])

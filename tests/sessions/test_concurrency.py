import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from turnlog import Store, UserMessage, errors
from turnlog.sessions.commits import CommitQueue


def python(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_writers_that_wait_share_one_commit_and_one_failure_does_not_jam_the_queue():
    batches = []

    def commit(batch):
        batches.append(batch)
        while batch == [0] and len(queue._queue) < 5:
            threading.Event().wait(0.001)
        if "bad" in batch:
            raise OSError("no")
        return [item + 100 for item in batch]

    queue = CommitQueue(commit)
    with ThreadPoolExecutor(6) as threads:
        first = threads.submit(queue.submit, 0)
        while not batches:
            threading.Event().wait(0.001)
        assert list(threads.map(queue.submit, range(1, 6))) == [101, 102, 103, 104, 105]
    assert (first.result(), [len(batch) for batch in batches]) == (100, [1, 5])
    with pytest.raises(OSError, match="no"):
        queue.submit("bad")
    assert queue.submit(7) == 107


def test_a_conflict_does_not_fail_its_neighbours(store):
    stale = [store.session("contested") for _ in range(8)]
    store.session("contested").say("moved on")

    def write(number):
        session = store.session(f"s{number}")
        for turn in range(20):
            session.say(f"{number}.{turn}")
            with pytest.raises(errors.VersionConflictError):
                stale[number % 8].append(*[UserMessage.of("stale")] * (1 + 150 * (turn == 5)))

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(write, range(16)))
    assert sorted(info.version for info in store.sessions()) == [2] + [21] * 16
    assert store.verify().ok


def test_threads_may_share_a_handle_and_stores_may_share_a_home(home, session):
    with Store(home) as second, ThreadPoolExecutor(8) as threads:
        versions = list(threads.map(session.say, map(str, range(300))))
        assert sorted(versions) == list(range(3, 303))
        assert second.session("s").next_request() == session.next_request()


RACER = """
import sys
from turnlog import Store, errors
print("ready", flush=True)
sys.stdin.readline()
with Store(sys.argv[1]) as store:
    store.session(sys.argv[2]).say("mine")
    shared = store.session("shared")
    while True:
        try:
            shared.say(sys.argv[2], key=sys.argv[2])
            break
        except errors.VersionConflictError:
            shared.refresh()
"""


def test_32_processes_open_one_fresh_home_at_once(home):
    racers = [python(RACER, home, f"p{number}") for number in range(32)]
    for racer in racers:
        assert racer.stdout.readline() == "ready\n"
    for racer in racers:
        racer.stdin.write("go\n")
        racer.stdin.flush()
    for racer in racers:
        racer.communicate()
    assert [racer.returncode for racer in racers] == [0] * 32
    with Store(home) as store:
        assert len(store.sessions()) == 33
        assert len({message.text for message in store.session("shared").view()}) == 32
        assert store.verify().ok


WRITER = """
import itertools, sys
from turnlog import Store
session = Store(sys.argv[1]).session("s")
session.configure(model="m")
for number in itertools.count():
    session.say(f"message {number}")
    session.log_request()
    print(session.version, flush=True)
"""


def test_acknowledged_events_survive_kill_9(home):
    for patience in (1, 20, 140):
        writer = python(WRITER, home)
        acknowledged = [int(writer.stdout.readline()) for _ in range(patience)][-1]
        writer.kill()
        writer.communicate()
        with Store(home) as store:
            assert store.session("s").version >= acknowledged
            assert store.verify().ok

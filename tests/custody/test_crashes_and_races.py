import subprocess
import sys
from contextlib import contextmanager
from datetime import timedelta

import pytest

from tests.crashes import killed_after
from tests.independent_verifier import verify_home
from tests.samples import traces
from turnlog import Store, errors

MARKER = b"zq7marker9xk"
WRITER = """
import sys
from turnlog import Store

with Store(sys.argv[1]) as store:
    for number in range(10**9):
        session = store.session(f"w{number}")
        session.configure(model="m")
        session.say("a file", [session.stage(sys.argv[2]) if number % 2 else sys.argv[2]])
        session.log_request()
        assert store.verify(session.name).failures == []
        print(session.name, flush=True)
        if not sys.stdin.readline():
            break
"""


@contextmanager
def writer(home, file):
    """Gives a function that waits for one session to be written, and sets it to write the next."""
    command = [sys.executable, "-c", WRITER, home, file]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:

        def step(ahead=1):
            name = process.stdout.readline().strip()
            assert name, "the writer failed"
            process.stdin.write("\n" * ahead)
            return name

        yield step
        process.communicate()
    assert process.returncode == 0


@pytest.mark.parametrize("target", ["", ", messages=[3]"])
@pytest.mark.parametrize(
    ("step", "calls", "committed"),
    [
        ("sessions.recorder:Rewrite.insert", 1, False),
        ("attachments.index:Index.replace", 1, True),
        ("attachments.objects:Objects.unlink", 1, True),
        ("attachments.objects:Objects.remove", 1, True),
        ("sessions.recorder:Rewrite.erase_payload", 3, True),
        ("sessions.sqlite:SQLiteRecorder.scrub", 1, True),
    ],
)
def test_a_killed_erasure_has_not_begun_or_is_finished_by_the_next_open(
    home, target, step, calls, committed
):
    with Store(home) as store:
        session = store.session("s")
        session.configure(model="m")
        session.say(MARKER.decode(), [store.attach(MARKER * 9, f"{MARKER.decode()}.txt")])
        sent = session.log_request()
        session.snapshot()
        kept = store.checkpoint()
    killed_after(step, f"Store(args[0]).erase('s'{target})", home, calls=calls)
    with Store(home) as store:
        report = store.verify(checkpoint=kept)
        assert (report.failures, bool(report.erased)) == ([], committed)
        assert not any("not finished" in note for note in report.notes)
        if committed:
            assert traces(home, MARKER, MARKER * 9, sent.body) == []
        else:
            assert store.request("s", 1) == sent
    verify_home(home, kept.text.encode())


def test_gc_and_erasure_never_take_the_bytes_that_another_process_is_sending(home, store, tmp_path):
    (file := tmp_path / "same.txt").write_text("the same bytes")
    removed = 0
    with writer(home, file) as step:
        for number in range(40):
            name = step()  # The next is being written from here on.
            if number % 2:
                store.gc(min_age=timedelta())
            removed += any(not lost.kept_for for lost in store.erase(name).objects)
            removed += store.gc(min_age=timedelta()).objects
            assert all(info.bytes is not None for info in store.attachments())
    assert removed
    assert store.verify().failures == []


def test_a_backup_beside_a_writer_is_a_sound_home_of_its_own(home, store, tmp_path):
    (file := tmp_path / "a.txt").write_text("words")
    with writer(home, file) as step:
        step(ahead=40)
        kept = store.checkpoint()
        made = [(step(0), store.backup(tmp_path / f"copy {n}")) for n in range(4)]
    for name, backup in made:
        with Store(backup.home, create=False) as copy:
            assert copy.verify(checkpoint=kept, key=kept.key).failures == []
            assert copy.request(name, 1) == store.request(name, 1)
            copy.session(name).say("It goes on.")
            own = copy.checkpoint()
        assert own.origin != kept.origin
        assert own.key.split("+", 2)[2] != kept.key.split("+", 2)[2]


def test_a_backup_needs_an_empty_folder_outside_the_home(home, store, tmp_path):
    for folder, cause in ((home / "copy", "inside the home"), (tmp_path, "is in use")):
        with pytest.raises(errors.InvalidArgumentError, match=cause):
            store.backup(folder)

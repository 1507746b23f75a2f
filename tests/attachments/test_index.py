import subprocess
import sys

import pytest

from turnlog.attachments.index import Index

GROWER = """
import pathlib, sys
from turnlog.attachments.index import Index
index = Index.acquire(pathlib.Path(sys.argv[1]))
assert index.put({b"large": bytes(100 * 2**20)}, index.generation())
"""


@pytest.fixture
def index(tmp_path):
    index = Index.acquire(tmp_path / "index")
    yield index
    index.release()


def test_the_map_grows_and_other_processes_follow(index, tmp_path):
    index.put({b"small": b"1"}, index.generation())
    subprocess.run([sys.executable, "-c", GROWER, tmp_path / "index"], check=True)
    assert [len(value) for value in index.get(b"small", b"large")] == [1, 100 * 2**20]


def test_a_write_can_depend_on_what_is_there(index):
    assert index.put({b"place": b"1"}, index.generation(), given=(b"place", None))
    assert not index.put(
        {b"place": b"2", b"data": b"x"}, index.generation(), given=(b"place", None)
    )
    assert index.get(b"place", b"data") == [b"1", None]


def test_a_replaced_index_holds_only_what_was_kept_and_refuses_older_writes(index, tmp_path):
    before = index.generation()
    index.put({b"kept": b"1", b"gone": b"MARKER"}, before)
    index.replace(lambda entries: [entry for entry in entries if entry[0] == b"kept"])
    assert not index.put({b"gone": b"MARKER"}, before)
    assert index.get(b"kept", b"gone") == [b"1", None]
    assert b"MARKER" not in (tmp_path / "index" / "data.mdb").read_bytes()

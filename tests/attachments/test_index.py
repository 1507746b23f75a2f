import subprocess
import sys

import pytest

from turnlog.attachments.index import Index

GROWER = """
import pathlib, sys
from turnlog.attachments.index import Index
assert Index.acquire(pathlib.Path(sys.argv[1])).put({b"large": bytes(100 * 2**20)})
"""


@pytest.fixture
def index(tmp_path):
    index = Index.acquire(tmp_path / "index")
    yield index
    index.release()


def test_the_map_grows_and_other_processes_follow(index, tmp_path):
    index.put({b"small": b"1"})
    subprocess.run([sys.executable, "-c", GROWER, tmp_path / "index"], check=True)
    assert [len(value) for value in index.get(b"small", b"large")] == [1, 100 * 2**20]


def test_a_write_can_depend_on_what_is_there(index):
    assert index.put({b"place": b"1"}, given=(b"place", None))
    assert not index.put({b"place": b"2", b"data": b"x"}, given=(b"place", None))
    assert index.get(b"place", b"data") == [b"1", None]

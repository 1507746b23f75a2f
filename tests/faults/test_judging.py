"""The commands must notice what they look for."""

from pathlib import Path

import pytest

from faults.soak import growth
from faults.strace import parse
from faults.syncs import too_early

CREATE = '1 openat(AT_FDCWD</>, "/t/home/draft", O_WRONLY|O_CREAT, 0600) = 3</t/home/draft>'
WRITE = '1 write(3</t/home/draft>, "x", 1) = 1'
SYNC = "1 fsync(3</t/home/draft> <unfinished ...>\n1 <... fsync resumed>) = 0"
RENAME = '1 rename("/t/home/draft", "/t/home/file") = 0'
REMOVE = '1 unlinkat(4</t/home>, "index", AT_REMOVEDIR) = 0'
SYNC_FOLDER = "1 fsync(4</t/home>) = 0"
ERASED = r'1 sendto(5<socket:[1]>, "[\"erase\", null]\n", 16, 0, NULL, 0) = 16'


@pytest.mark.parametrize(
    ("lines", "problems"),
    [
        ([CREATE, WRITE, SYNC, RENAME, REMOVE, SYNC_FOLDER], []),
        ([CREATE, WRITE, SYNC], ["sync of the name of home/draft"]),
        ([CREATE, WRITE, RENAME, SYNC_FOLDER], ["got its name before", "the bytes of home/file"]),
        ([SYNC_FOLDER, REMOVE], ["sync of the removal of home/index"]),
    ],
)
def test_a_missing_sync_is_noticed(lines, problems):
    found = too_early(parse("\n".join([*lines, ERASED])), Path("/t"), [])
    assert all(part in problem for part, problem in zip(problems, found, strict=True))


@pytest.mark.parametrize("name", ["megabytes", "threads", "descriptors"])
def test_a_leak_is_noticed_and_a_warm_up_is_not(name):
    flat = {"megabytes": 100, "threads": 8, "descriptors": 40}
    assert [*growth([{**flat, name: min(n, 30)} for n in range(90)])] == []
    assert [*growth([{**flat, name: n} for n in range(90)])] == [f"{name} grew from 44.5 to 74.5"]

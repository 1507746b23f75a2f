"""The size of a whole closed home, with its requests, index and snapshots, against its text."""

from benchmarks.harness import build, megabytes, scratch, within
from benchmarks.texts import messages


def home_size(count: int) -> int:
    with scratch() as home:
        build(home, count)
        return sum(file.stat().st_blocks * 512 for file in home.rglob("*"))


def run():
    text = sum(len(message.encode()) for message in messages(2000))
    size, doubled = home_size(2000), home_size(4000)
    yield within("Disk for 2,000 messages, against their text", size, text, 1.5, megabytes)
    yield within("Disk for 4,000 messages, against 2,000", doubled, size, 2.05, megabytes)

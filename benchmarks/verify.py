"""Verify a session of 2,000 requests, against serialising and hashing each body whole."""

import hashlib
import json

from benchmarks.harness import build, faster, items, medians, scratch, timed
from benchmarks.texts import messages
from turnlog import Store

REQUESTS = 2000


def ours(home):
    with Store(home) as store:
        report = store.verify("s")
    assert report.ok
    assert report.passed["recipe"] == report.passed["projection"] == REQUESTS


def whole_bodies(history):
    for end in range(1, len(history), 2):
        body = json.dumps({"model": "m", "messages": history[:end]}, separators=(",", ":"))
        hashlib.sha256(body.encode()).digest()


def run():
    history = items(messages(2 * REQUESTS))
    with scratch() as home:
        build(home, 2 * REQUESTS)
        [seconds] = medians(5, lambda: timed(lambda: ours(home)))
    yield faster("Verify 2,000 requests", seconds, timed(lambda: whole_bodies(history)), 20)

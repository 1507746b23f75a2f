"""From a closed store of 10,000 messages to the bytes of the next request.

Each sample is a new process, timed after its imports. The system's file cache is warm.
"""

import asyncio
import subprocess
import sys

from agents import SQLiteSession

from benchmarks.harness import build, faster, items, medians, scratch
from benchmarks.texts import messages

HISTORY = 10_000

OURS = """
import sys, time
from turnlog import Store
start = time.perf_counter()
body = Store(sys.argv[1]).session("s").next_request().body
print(time.perf_counter() - start, len(body))
"""
PEER = """
import asyncio, json, sys, time
from agents import SQLiteSession
async def main():
    start = time.perf_counter()
    history = await SQLiteSession("s", sys.argv[1]).get_items()
    body = json.dumps({"model": "m", "messages": history}, separators=(",", ":")).encode()
    print(time.perf_counter() - start, len(body))
asyncio.run(main())
"""


def sample(program, path, least=HISTORY * 1000) -> float:
    seconds, size = subprocess.check_output([sys.executable, "-c", program, path]).split()
    assert int(size) > least
    return float(seconds)


def run():
    with scratch() as folder:
        home, database = folder / "home", folder / "peer.db"
        build(home, HISTORY)
        session = SQLiteSession("s", database)
        asyncio.run(session.add_items(items(messages(HISTORY))))
        session.close()
        times = medians(7, lambda: sample(OURS, home), lambda: sample(PEER, database))
    yield faster("Cold resume of 10,000 messages", *times, 3)

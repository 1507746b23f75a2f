"""A host whose tools leave a line in a file, and that is quick to notice an outage."""

import logging
import os
import sys
from functools import partial

import trio

from turnlog import Agent, Model, Store, Tool
from turnlog.host import readiness
from turnlog.host.server import serve
from turnlog.runtime.read import read
from turnlog.runtime.subagent import subagent
from turnlog.sessions.postgres import server


def main(home, base_url, effects):
    async def note(word: str, seconds: float = 0.02) -> str:
        """Write a word down."""
        with open(effects, "a") as file:
            print(word, file=file)
        await trio.sleep(seconds)
        return "noted"

    logging.basicConfig(level=logging.WARNING)
    server.RETRY_SECONDS, readiness.PROBE_SECONDS = 1, 0.3
    tools = [note, Tool(note, "ask", needs_approval=True), read, subagent]
    agent = Agent(Model("m", base_url), tools=tools)
    with Store(home) as store:
        token, started = os.environ["TURNLOG_TOKEN"], partial(print, flush=True)
        trio.run(partial(serve, store, agent, token, port=0, started=started))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The Agents SDK's `SQLAlchemySession` and LangGraph's `PostgresSaver`, each at its best.

The session runs on asyncpg, and the saver on a pool of connections with prepared statements. Its
turns keep the history in a `DeltaChannel`, which stores only what is new.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from uuid import uuid4

import agents
from agents.extensions.memory import SQLAlchemySession
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool
from sqlalchemy.ext.asyncio import create_async_engine

from benchmarks.appends import WARM_UP
from benchmarks.graph_peer import Deltas, put_each, turn
from benchmarks.harness import items
from benchmarks.texts import messages
from benchmarks.turns import HISTORY, InstantModel, median_turn

POOL = 16


def appends(url, sessions, texts):
    return {
        "SQLAlchemySession": lambda: asyncio.run(_session_appends(url, sessions, texts)),
        "PostgresSaver": partial(_saver_appends, url, sessions, texts),
    }


def turns(url):
    return {
        "SQLAlchemySession": lambda: asyncio.run(_session_turns(url)),
        "PostgresSaver": partial(_saver_turns, url),
    }


@asynccontextmanager
async def _sessions(url, number):
    engine = create_async_engine(url.replace("://", "+asyncpg://"), pool_size=POOL, max_overflow=0)
    await SQLAlchemySession("tables", engine=engine, create_tables=True).get_items()
    yield [SQLAlchemySession(uuid4().hex, engine=engine) for _ in range(number)]
    await engine.dispose()


async def _session_appends(url, sessions, texts):
    async def write(some, session):
        for item in items(some):
            await session.add_items([item])

    async with _sessions(url, sessions) as handles:
        await asyncio.gather(*map(partial(write, texts[:WARM_UP]), handles))
        start = time.perf_counter()
        await asyncio.gather(*map(partial(write, texts), handles))
        return (time.perf_counter() - start) / sessions / len(texts)


async def _session_turns(url):
    agents.set_tracing_disabled(True)
    agent = agents.Agent(name="peer", model=InstantModel(*messages(1)))
    async with _sessions(url, 1) as [session]:
        await session.add_items(items(messages(HISTORY)))
        return await median_turn(lambda text: agents.Runner.run(agent, text, session=session))


@contextmanager
def _saver(url):
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    with ConnectionPool(url, kwargs=options, min_size=POOL) as pool:
        PostgresSaver(pool).setup()
        yield lambda: PostgresSaver(pool)


def _saver_appends(url, sessions, texts):
    def write(some, thread):
        put_each(new_saver(), thread, some)  # A saver's lock lets one call through at a time.

    names = [uuid4().hex for _ in range(sessions)]
    with _saver(url) as new_saver, ThreadPoolExecutor(sessions) as threads:
        list(threads.map(partial(write, texts[:WARM_UP]), names))
        start = time.perf_counter()
        list(threads.map(partial(write, texts), names))
        return (time.perf_counter() - start) / sessions / len(texts)


def _saver_turns(url):
    with _saver(url) as new_saver:
        return turn(new_saver(), Deltas)

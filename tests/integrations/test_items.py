"""`TurnlogSession` gives the same answers as the Agents SDK's `SQLiteSession`."""

import asyncio
import base64
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from agents import SQLiteSession
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.integrations.sdks import REFUSE_WRITES, entries
from tests.samples import ODD_TEXT, sql
from turnlog import Store, errors
from turnlog.integrations.openai_agents import TurnlogSession
from turnlog.projections.recording.items import Items

FILE = base64.b64encode(bytes(range(99))).decode()
_odd = [ODD_TEXT, "\ud83d", "\ud83d\ude00", 2**64, -(10**40), 1e308, -0.0, (1, 2), "null"]
_odd += [f"data:image/png;base64,{FILE}", {"data": FILE, "é": "\udc00"}, {"result": FILE[1:]}]
_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(_odd),
    lambda values: (
        st.lists(values, max_size=3)
        | st.dictionaries(st.sampled_from(["z", "a", "1", 1, None, "\ud800"]), values, max_size=4)
    ),
    max_leaves=5,
)
_unserialisable = st.sampled_from([b"bytes", {"a": {1}}, {(1,): 2}])
_calls = st.one_of(
    st.tuples(st.just("add_items"), st.lists(_values, max_size=4)),
    st.tuples(st.just("add_items"), st.lists(_values | _unserialisable, max_size=3) | st.none()),
    st.tuples(st.just("get_items"), st.none() | st.integers(-2, 6)),
    st.sampled_from([("pop_item",), ("pop_item",), ("clear_session",), ("reopen",)]),
)


async def outcome(session, name, *arguments):
    """As text, in which the order of keys counts, and NaN equals itself."""
    try:
        return ascii(await getattr(session, name)(*arguments))
    except Exception as error:
        return type(error)


@settings(max_examples=80)
@given(st.lists(_calls, min_size=4, max_size=25), st.sampled_from([None, {"limit": 2}]))
def test_any_calls_get_the_same_answers(calls, limits):
    async def main(home, peer):
        remaining = iter([*calls, ("reopen",), ("get_items", -1)])
        for _ in range(calls.count(("reopen",)) + 2):
            with Store(home) as store:
                ours = TurnlogSession(store, "s", limits)
                for call in iter(lambda: next(remaining, ("reopen",)), ("reopen",)):
                    assert await outcome(ours, *call) == await outcome(peer, *call)
        with Store(home) as store:
            assert store.verify().failures == []

    with (
        tempfile.TemporaryDirectory() as home,
        closing(SQLiteSession("s", session_settings=limits)) as peer,
    ):
        asyncio.run(main(home, peer))


@pytest.fixture(params=["ours", "peer"])
def either(request, store):
    with closing(
        TurnlogSession(store, "s") if request.param == "ours" else SQLiteSession("s")
    ) as s:
        yield s


def test_a_cancelled_write_is_settled_before_the_cancellation_shows(either):
    async def main():
        for number in range(20):
            task = asyncio.create_task(either.add_items([{"n": number}] * 2))
            for _ in range(2):
                await asyncio.sleep(0)
                task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
            assert await either.get_items(3) == [{"n": number - 1}][:number] + [{"n": number}] * 2

    asyncio.run(main())


def test_items_are_copies_and_a_closed_session_refuses(either):
    async def main():
        await either.add_items([item := {"content": ["a"]}])
        item["content"].append("b")
        (await either.get_items())[0]["content"].append("c")
        assert await either.get_items() == [{"content": ["a"]}]
        either.close()
        for call in (["get_items"], ["add_items", []], ["pop_item"], ["clear_session"]):
            assert await outcome(either, *call) is RuntimeError

    asyncio.run(main())


def test_the_log_keeps_what_is_popped_or_cleared(store):
    async def main(session):
        assert (await session.get_items(), await session.pop_item()) == ([], None)
        assert store.sessions() == []
        await session.add_items([{"role": "user", "content": text} for text in "ab"])
        await session.pop_item()
        await session.clear_session()
        assert await session.get_items() == []

    asyncio.run(main(TurnlogSession(store, "s")))
    _, added, *hiding = store.session("s").transcript()
    assert [said.blocks[0].text for said in added.said] == ["a", "b"]
    assert [entry.type for entry in hiding] == ["items/popped", "items/cleared"]


def test_tasks_and_loops_keep_their_order(store):
    async def main(name):
        sessions = [TurnlogSession(store, f"{name} {number % 4}") for number in range(40)]
        await asyncio.gather(*(s.add_items([number]) for number, s in enumerate(sessions)))
        found[name] = [await session.get_items() for session in sessions[:4]]

    found = {}
    with ThreadPoolExecutor() as pool:
        list(pool.map(asyncio.run, map(main, "ab")))
    assert found == {name: [[*range(first, 40, 4)] for first in range(4)] for name in "ab"}


def test_a_write_that_fails_is_reported_and_leaves_nothing(home, store):
    async def main(session):
        await session.add_items([1])
        sql(home, REFUSE_WRITES)
        with pytest.raises(errors.TurnlogError):
            await session.add_items([2])
        sql(home, "DROP TRIGGER no")
        await session.add_items([3])
        return await session.get_items()

    assert asyncio.run(main(TurnlogSession(store, "s"))) == [1, 3]


def test_a_cold_start_folds_only_what_follows_the_snapshot(home, monkeypatch):
    async def add(items):
        for item in items:
            await TurnlogSession(store, "s").add_items([item])

    items = [{"data": FILE}, *range(300), "last"]
    for some in (items[:-1], items[-1:]):
        with Store(home) as store:
            asyncio.run(add(some))
    folded, apply = [], Items.apply
    monkeypatch.setattr(Items, "apply", lambda *given: folded.append(apply(*given)))
    with Store(home) as store:
        assert asyncio.run(TurnlogSession(store, "s").get_items()) == items
        assert len(folded) == 1
        store.fork("s", "early", at=4)
        assert asyncio.run(TurnlogSession(store, "early").get_items()) == items[:3]


def test_processes_lose_no_item_and_pop_none_twice(home, store):
    program = """if True:
        import sys
        from turnlog import Store
        from turnlog.integrations.recording import Recordings
        with Store(sys.argv[1]) as store:
            recording = Recordings.of(store)["s"]
            print(flush=True), input()
            for number in range(100, 160):
                recording.add_items([str(number)])
                if number % 2:
                    print(recording.pop_item().decode())
    """

    async def main(session):
        for number in range(60):
            await session.add_items([number])
            popped.extend([await session.pop_item()] if number % 2 else [])

    popped, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", program, home], **pipes) as other:
        other.stdout.readline()
        other.stdin.write(b"\n")
        asyncio.run(main(session := TurnlogSession(store, "s")))
        popped += map(int, other.stdout.read().split())
    left = asyncio.run(session.get_items())
    assert sorted(popped + left) == [*range(60), *range(100, 160)]
    assert len(left) == len(entries(store, "items/popped")) == 60

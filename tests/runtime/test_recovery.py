"""Real processes, killed or paused."""

import itertools
import json
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tests.formats import Say, use
from tests.samples import logged
from turnlog import Agent, Model, Store, Tool, errors
from turnlog.session.ownership import Ownership

HOST = """
import os, sys
from turnlog import Agent, Model, Store, Tool
home, url, effects, fatal = sys.argv[1:]

def dies_at(point, count=[0]):
    count[0] += point == "write"
    if fatal in (point, f"{point} {count[0]}"):
        os.kill(os.getpid(), 9)

def act(name: str) -> str:
    with open(effects, "a") as file:
        print(name, file=file)
    dies_at("act")
    return "acted"

store = Store(home)
session, append = store.session("s"), store.log.append
store.log.append = lambda records: (append(records), dies_at("write"))
tools = [act, Tool(act, "again", repeatable=True)]
Agent(Model("m", url), tools=tools).run_sync(session, "go")
"""


@pytest.fixture
def effects(tmp_path):
    (tmp_path / "effects").touch()
    return tmp_path / "effects"


@pytest.fixture
def agent(provider, effects):
    def act(name: str) -> str:
        with effects.open("a") as file:
            print(name, file=file)
        return "acted"

    tools = [act, Tool(act, "again", repeatable=True), Tool(act, "guarded", needs_approval=True)]
    return Agent(Model("m", provider.url), tools=tools)


@pytest.fixture
def host(provider, effects):
    def start(home, fatal="never"):
        command = [sys.executable, "-c", HOST, home, provider.url, effects, fatal]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    return start


def finish(process):
    with process:
        return process.communicate()[1], process.returncode


@pytest.mark.parametrize("how", ["resume", "next message"])
def test_a_kill_at_each_write_of_a_tool_turn(tmp_path, provider, host, agent, effects, how):
    two = Say(calls=[("act", {"name": "a"}), ("act", {"name": "b"})])
    provider.otherwise = lambda r: two if r["messages"][-1]["content"] == "go" else Say("ok")
    for write in itertools.count(1):
        effects.write_text("")
        if finish(host(tmp_path / str(write), f"write {write}"))[1] == 0:
            break
        with Store(tmp_path / str(write)) as store:
            session = store.session("s")
            if how == "resume":
                agent.resume_sync(session)
                assert len(logged(session, "turn/end")) == (write > 1)
            assert agent.run_sync(session, "next").text == "ok"
            calls = [
                call.id for reply in logged(session, "assistant/message") for call in reply.calls
            ]
            assert sorted(result.call_id for result in logged(session, "tool/result")) == calls
            assert store.verify().ok
        assert len(set(effects.read_text().split())) == len(effects.read_text().split())
    assert (write > 8, provider.faults) == (True, [])


@pytest.mark.parametrize(("tool", "times", "outcome"), [("act", 1, "unknown"), ("again", 2, "ok")])
def test_a_tool_that_may_have_acted_runs_again_only_if_it_says_so(
    home, provider, host, agent, effects, tool, times, outcome
):
    provider.script = [use(tool, name="once")]
    assert finish(host(home, "act"))[1] == -9
    with Store(home) as store:
        assert agent.resume_sync(store.session("s")).text == "ok"
        assert [result.outcome for result in logged(store.session("s"), "tool/result")] == [outcome]
    assert effects.read_text().count("once") == times
    assert (b"Outcome unknown" in provider.bodies[-1]) == (outcome == "unknown")


def test_a_second_owner_is_refused_and_one_that_was_taken_over_writes_nothing(
    home, store, provider, host, agent, effects
):
    asked, paused = threading.Event(), threading.Event()
    provider.script = [lambda _: asked.set() or (paused.wait(30) and use("act", name="zombie"))]
    first = host(home)
    assert asked.wait(30)
    first.send_signal(signal.SIGSTOP)
    paused.set()
    session = store.session("s")
    with pytest.raises(errors.SessionBusyError):
        agent.run_sync(session, "refused")
    agent.run_sync(session, "mine now", take_over=True)
    first.send_signal(signal.SIGCONT)

    assert "VersionConflictError" in finish(first)[0]
    assert (store.session("s").version, effects.read_text()) == (session.version, "")
    assert b"refused" not in provider.bodies[-1]
    epochs = [record.header.epoch for record in store.history("s").read()]
    assert epochs == sorted(epochs)
    assert len(set(epochs)) == 3


@pytest.mark.parametrize("before", [[], ["mine"]])
@pytest.mark.parametrize("looks_first", [False, True])
def test_an_owner_is_fenced_off_before_the_one_that_took_over_has_written(
    store, session, before, looks_first
):
    with closing(Ownership(session.journal)):
        for text in before:
            session.say(text)
        with closing(Ownership(store.session("s").journal, take_over=True)):
            if looks_first:
                session.refresh()
            with pytest.raises(errors.VersionConflictError):
                session.say("too late")
    assert [message.text for message in logged(store.session("s"), "user/message")] == before


@pytest.mark.parametrize("allowed", [True, False])
def test_the_wait_for_approval_survives_a_restart(home, provider, agent, effects, allowed):
    provider.script = [Say(calls=[("guarded", {"name": "risky"}), ("act", {"name": "plain"})])]
    for start in (lambda s: agent.run_sync(s, "go"), agent.resume_sync):
        with Store(home) as store, pytest.raises(errors.ApprovalNeededError, match="guarded"):
            start(store.session("s"))
    with Store(home) as store:
        inbox = store.session("s").inbox
        [call] = inbox.approvals()
        assert json.loads(call.arguments) == {"name": "risky"}
        inbox.approve(call.id) if allowed else inbox.deny(call.id, "Too risky.")
        with pytest.raises(errors.NotWaitingError):
            inbox.approve(call.id)
    with Store(home) as store:
        session = store.session("s")
        assert agent.resume_sync(session).text == "ok"
        kinds = ("approval/asked", "approval/decided", "tool/result")
        assert [sum(e.call_id == call.id for e in logged(session, k)) for k in kinds] == [1, 1, 1]
        assert store.verify().ok
    assert effects.read_text().split() == ["plain"] + ["risky"] * allowed
    assert (b"denied this call, so it did not run. Too risky." in provider.bodies[-1]) != allowed


def test_an_approved_call_waits_for_an_agent_that_has_its_tool(session, provider, agent, effects):
    provider.script = [use("guarded", name="risky")]
    with pytest.raises(errors.ApprovalNeededError):
        agent.run_sync(session, "go")
    session.inbox.approve(session.inbox.approvals()[0].id)
    with pytest.raises(errors.ToolMissingError):
        Agent(agent.model, tools=[]).resume_sync(session)
    agent.resume_sync(session)
    assert effects.read_text() == "risky\n"


def test_a_new_message_ends_the_wait_for_approval(session, provider, agent, effects):
    provider.script = [use("guarded", name="risky")]
    with pytest.raises(errors.ApprovalNeededError):
        agent.run_sync(session, "go")
    assert agent.run_sync(session, "never mind").text == "ok"
    assert (effects.read_text(), provider.faults) == ("", [])

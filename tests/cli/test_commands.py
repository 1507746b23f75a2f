import json
import re
import subprocess
import sys

import pytest

from tests.samples import sql
from turnlog import AssistantMessage


@pytest.fixture
def talked(session):
    session.say("A question\n    9  a forged line")
    session.log_request()
    session.append(AssistantMessage.of("An answer"))
    session.configure(model="other")
    session.log_request()


def test_the_demo_proves_itself_and_its_suggestions_work(cli, home):
    for name in ("demo", "demo-2"):
        said = cli("demo").out
        assert "scripted" in said
        assert "March had the most rain" in said
        assert said.count("identical") == 2
        assert f"show {name} " in said
    *suggestions, serve = re.findall(r"turnlog (.* --home .*)", said)
    assert len(suggestions) == 4
    for suggestion in suggestions:
        assert cli(*suggestion.split()).out
    assert serve == f"serve --demo --home {home}"


@pytest.mark.parametrize("variable", ["TURNLOG_DATABASE_URL", "TURNLOG_OBJECTS_URL"])
def test_the_demo_keeps_out_of_a_deployment_and_its_home(cli, home, tmp_path, variable):
    done = cli("demo", "--home", home, env={variable: "never opened", "TMPDIR": str(tmp_path)})
    assert "temporary store" in done.err
    assert not home.exists()
    [show, *others] = re.findall(rf"^{variable}= \S*turnlog (.* --home .*)", done.out, re.M)
    assert len(others) == 4
    assert "March" in cli(*show.split(), env={variable: ""}).out


@pytest.mark.usefixtures("talked")
def test_show_lists_every_event(cli):
    lines = cli("show", "s").out.splitlines()
    assert [line.split()[0] for line in lines if "|" not in line] == list("1234567")
    assert "       | An answer" in lines
    entries = json.loads(cli("show", "s", "--json", "--last", 2).out)
    assert [(e["version"], e["type"]) for e in entries] == [
        (6, "session/settings"),
        (7, "request/sent"),
    ]


@pytest.mark.usefixtures("talked")
def test_diff_names_the_event_that_broke_the_prefix(cli):
    assert cli("diff", "s", 1, 2).out.splitlines() == [
        "Request 2 breaks the prefix of request 1.",
        "First difference: model, byte 10",
        '  - "m"',
        '  + "other"',
        "Broken by event 6, session/settings: changed model",
    ]


@pytest.mark.usefixtures("talked")
def test_fork_rebuild_and_list(cli):
    name = cli("fork", "s", "--at", 5).out.strip()
    assert "2 sessions" in cli("rebuild").out
    assert re.search(rf"{name} +6 .* s at 5", cli("sessions").out)


@pytest.mark.usefixtures("talked")
def test_verify_names_the_session_the_event_and_the_check(cli, home):
    sql(home, "DELETE FROM events WHERE topic = 'assistant/message'")
    assert "FAILED: session 's', event 5: chain check failed" in cli("verify", "s", code=1).out
    assert json.loads(cli("verify", "--json", code=1).out)["failures"][0]["event"] == 5


@pytest.mark.usefixtures("talked")
@pytest.mark.parametrize("words", ["show x", "request x 1", "diff x 1 2", "verify x", "fork x"])
def test_an_unknown_session_is_named(cli, words):
    failed = cli(*words.split(), code=1)
    assert (failed.out, failed.err.count("\n")) == ("", 1)
    assert "no session 'x'" in failed.err


def test_a_mistyped_home_is_not_created_and_does_not_verify(cli, home):
    assert "no turnlog store" in cli("verify", code=1).err
    assert "no sessions yet" in cli("sessions").err
    assert not home.exists()


@pytest.mark.parametrize("words", ["nonsense", "request s", "request s one", "run hi --tools x"])
def test_wrong_usage_exits_2(cli, words):
    assert cli(*words.split(), code=2).out == ""


def test_importing_and_asking_for_help_load_nothing_heavy():
    program = "import sys, turnlog, turnlog.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"eventsourcing", "msgspec", "trio", "httpx2", "PIL", "lmdb"}

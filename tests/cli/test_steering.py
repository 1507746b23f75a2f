import json
import os
import pty
import select
import subprocess

import pytest

from tests.conftest import TURNLOG
from tests.formats import Say, use
from tests.provider import held
from tests.samples import logged


@pytest.fixture
def run(cli, provider):
    def run(prompt, *more, **options):
        return cli(
            "run",
            prompt,
            "--session",
            "s",
            "--base-url",
            provider.url,
            "--tools",
            "read",
            *more,
            **options,
        )

    return run


def test_another_terminal_queues_steers_and_cancels(cli, run, provider, home, gate):
    provider.script = [held(gate, "half\n")]
    command = [TURNLOG, "run", "one", "--session", "s", "--base-url", provider.url, "--home", home]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as owner:
        assert owner.stdout.readline() == b"half\n"
        assert "another process" in run("refused", code=1).err
        ids = [cli("send", "s", text).out.strip() for text in ("two", "removed", "steered")]
        assert "Plan mode is on" in run("/plan").out
        waiting = json.loads(cli("queue", "s", "--remove", ids[1], "--steer", ids[2], "--json").out)
        assert [message["id"] for message in waiting] == [ids[2], ids[0]]
        cli("cancel", "s")
        assert owner.communicate()[0] == b"ok\nok\n"
    texts = [message["content"][:7] for message in provider.messages]
    assert texts == ["one", "half\n", "steered", "[Plan m", "ok", "two"]
    assert "cancelled" in cli("show", "s").out


def test_an_approval_is_given_by_a_later_process(cli, run, provider, tmp_path):
    (tmp_path / "a.txt").write_text("the words")
    provider.script = [use("read", path="a.txt")]
    waiting = run(
        "go", "--ask", "read", "--attach", tmp_path / "a.txt", "--policy", "handle", code=1
    )
    hint = waiting.err.partition("Go on with: turnlog ")[2].removesuffix("(or --deny)\n")
    assert cli(*hint.split()).out == "ok\n"
    assert provider.messages[-1]["content"] == "the words"
    assert "Nothing" in cli("resume", "s").err


def test_commands_providers_and_withdrawal(cli, run, provider, tmp_path):
    (tmp_path / "a.txt").write_text("the words")
    run("//model is not a command here", "--attach", tmp_path / "a.txt")
    assert provider.messages[0]["content"].startswith("/model is")
    assert "takes no attachments" in run("/model x", "--attach", tmp_path / "a.txt", code=1).err
    assert "not a command" in run("/nope", code=1).err
    cli("withdraw", "s", "a.txt")
    run("/model chosen")
    models = []
    for flags in (
        [],
        [],
        ["--model", "flagged"],
        ["--provider", "anthropic", "--base-url", provider.url_for("anthropic")],
        [],
    ):
        cli("run", "next", "--session", "s", *flags)
        models.append(json.loads(provider.bodies[-1])["model"][:6])
    assert (models, provider.paths[-1]) == (
        ["chosen", "chosen", "flagge", "claude", "claude"],
        "/v1/messages",
    )
    assert b"the words" not in provider.bodies[-1]
    assert "with a summary" in cli("run", "/compact", "--session", "s").err
    assert "does not know" not in cli("show", "s").out
    assert "Not checked" not in cli("verify").out


def test_an_endpoints_own_key_is_the_only_one_sent_to_it(cli, provider, home):
    home.mkdir()
    (home / "config.toml").write_text(
        f'[endpoints.mine]\nbase_url = "{provider.url}"\napi_key_env = "MINE"'
    )
    for flags in (["--base-url", provider.url], [], ["--endpoint", "mine"]):
        cli(
            "run", "hi", "--session", "s", *flags, env={"MINE": "my-key", "OPENAI_API_KEY": "other"}
        )
    assert {headers["authorization"] for headers in provider.headers} == {"Bearer my-key"}


def test_chat_in_a_real_terminal(store, provider, home, tmp_path, gate):
    (tmp_path / "my notes.txt").write_text("the words")
    provider.script = [
        use("read", path="my notes.txt"),
        Say("First answer."),
        held(gate, "half\n"),
        Say("Last answer."),
    ]
    terminal, its_end = pty.openpty()
    words = ["--session", "s", "--base-url", provider.url, "--home", home, "--ask", "read"]
    process = subprocess.Popen(
        ["setsid", "--ctty", TURNLOG, "chat", *words],
        stdin=its_end,
        stdout=its_end,
        stderr=its_end,
        cwd=tmp_path,
        env={**os.environ, "TERM": "xterm"},
    )

    def enter(keys, *expected):
        os.write(terminal, keys.encode())
        screen = ""
        for text in expected:
            while text not in screen:
                assert select.select([terminal], [], [], 30)[0], screen
                screen += os.read(terminal, 4096).decode()
            screen = screen.partition(text)[2]

    with process:
        try:
            enter("", "> ")
            enter("/help\n", "/goal", "/attach", "> ")
            enter("/attach 'my notes.txt'\n", "[1 attached] > ")
            enter("/plan off\n", "takes no attachments", "[1 attached] > ")
            enter("read it\n", "Allow this?")
            enter("y\n", "First answer.", "\n", "> ")
            enter("more\n", "half")
            enter("\x03", "Cancelled.", "> ")
            enter("\x1b[200~two\nlines\x1b[201~\n", "Last answer.", "> ")
            enter("\x04")
            assert process.wait(30) == 0
        finally:
            process.kill()
            os.close(terminal)
            os.close(its_end)
    assert logged(store.session("s"), "user/message")[-1].text == "two\nlines"
    assert [end.ending for end in logged(store.session("s"), "turn/end")] == [
        "done",
        "cancelled",
        "done",
    ]

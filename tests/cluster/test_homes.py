"""Several homes on one database and one bucket."""

import pytest

from tests.provider import calls
from tests.samples import picture
from turnlog import errors
from turnlog.runtime.sandbox import sandbox_problem


def test_two_homes_take_turns_and_an_empty_one_rebuilds_every_request(
    cli, provider, database_url, objects_url, tmp_path
):
    env = {"TURNLOG_DATABASE_URL": database_url, "TURNLOG_OBJECTS_URL": objects_url}
    (tmp_path / "a.png").write_bytes(picture())
    (tmp_path / "b.txt").write_text("some words")
    for home, file in (("one", "a.png"), ("two", "b.txt"), ("one", "a.png")):
        options = "--session", "s", "--base-url", provider.url, "--home", tmp_path / home
        cli("run", "hello", "--attach", tmp_path / file, *options, env=env)
    for number, body in enumerate(provider.bodies, 1):
        assert cli("request", "s", number, "--home", tmp_path / "three", env=env).stdout == body
    assert "OK: 1 session" in cli("verify", "--home", tmp_path / "three", env=env).out


def test_tools_read_a_file_from_a_home_that_has_never_had_it(cli, provider, opened, urls):
    session = opened("one", **urls).session("s")
    session.say("A file.", [session.attach(b"some words", "a.txt", reader="handle")])
    [path] = session.files()
    env = {f"TURNLOG_{name.upper()}": url for name, url in urls.items()}
    wanted = {"read": {"path": path}, "code": {"source": f"print(open({path!r}).read())"}}
    for tool in ["read"] if sandbox_problem() else wanted:
        provider.script.append(calls((tool, wanted[tool])))
        options = "--session", "s", "--base-url", provider.url, "--home", session.home.parent / tool
        cli("run", "Look.", *options, env=env)
        assert "some words" in provider.messages[-1]["content"]


def test_a_url_may_not_hide_what_a_home_has(opened, urls):
    opened("home").attach(b"content", "a.txt")
    for name, url in urls.items():
        with pytest.raises(errors.ConfigError, match="turnlog migrate"):
            opened("home", **{name: url})

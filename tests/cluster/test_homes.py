"""Several homes on one database and one bucket."""

from tests.samples import picture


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

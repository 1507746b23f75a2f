"""What the code cannot see or change."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest

from turnlog import Tool, ToolCall, ToolContext
from turnlog.runtime import code as tool
from turnlog.runtime.sandbox import sandbox_problem


async def test_the_log_and_other_sessions_files_are_out_of_reach(printed, store, home, tmp_path):
    other = store.session("other")
    other.configure(model="m")
    other.say("Here.", [other.attach(b"private", "theirs.txt")])
    [theirs] = other.files()
    paths = [theirs, *(str(file) for file in home.rglob("*") if file.is_file()), __file__]
    source = f"print(*filter(os.path.exists, {paths}), os.listdir('attachments/v1/files'))"
    assert len(paths) > 4
    assert await printed(source) == ["[]"]
    assert await printed(source, workspace=tmp_path, permissions="workspace-write") == ["[]"]
    assert await printed(source, workspace=home) == ["[]"]


async def test_a_key_in_the_environment_is_out_of_reach(printed, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    source = """
        print("sk-made-up" in open("/proc/self/environ").read() + str(os.environ))
        print([name for name in os.listdir("/proc") if name.isdigit()])
        attempt(open, "/proc/1/environ")
        print(os.path.exists("/etc/passwd"))
    """
    assert await printed(source) == ["False", "['1', '2']", "Permission denied", "False"]


async def test_servers_on_loopback_and_in_the_workspace_are_out_of_reach(
    printed, workspace, monkeypatch
):
    monkeypatch.chdir(workspace)
    with (
        socket.create_server(("127.0.0.1", 0)) as loopback,
        socket.create_server("server", family=socket.AF_UNIX) as local,
    ):
        source = f"""
            import socket
            attempt(socket.create_connection, {loopback.getsockname()})
            attempt(lambda: socket.socket(socket.AF_UNIX).connect("workspace/server"))
            attempt(socket.socketpair, socket.AF_UNIX, socket.SOCK_DGRAM)
            print(os.readlink("/proc/self/ns/net") == {os.readlink("/proc/self/ns/net")!r})
        """
        lines = await printed(source, workspace=workspace)
        assert lines == [*["Operation not permitted"] * 3, "False"]
        for server in (loopback, local):
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.accept()


async def test_attachments_cannot_be_changed(printed, give, home, tmp_path):
    [path] = give({"a.txt": b"original"})
    source = f"""
        attempt(os.chmod, {path!r}, 0o666)
        attempt(open, {path!r}, "a")
        attempt(os.remove, {path!r})
        attempt(os.link, {path!r}, "workspace/alias")
    """
    lines = await printed(source, workspace=tmp_path, permissions="workspace-write")
    assert "done" not in lines[1:]
    assert len(lines) == 4
    assert ((home / path).read_bytes(), (home / path).stat().st_mode) == (b"original", 0o100400)


async def test_the_workspace_is_writable_only_with_permission(printed, workspace):
    (workspace / "in.txt").write_text("hello")
    source = """
        print(open("workspace/in.txt").read())
        attempt(os.rename, "workspace/in.txt", "workspace/out.txt")
    """
    assert await printed(source, workspace=workspace) == ["hello", "Read-only file system"]
    lines = await printed(source, workspace=workspace, permissions="workspace-write")
    assert (lines, (workspace / "out.txt").read_text()) == (["hello", "done"], "hello")


class TestAHomeDeepInTheWorkspace:
    @pytest.fixture
    def home(self, workspace):
        return workspace / "data/turnlog"

    async def test_cannot_be_moved_into_view(self, printed, workspace):
        source = """
            print(os.listdir("workspace/data/turnlog"))
            attempt(os.mkdir, "workspace/data/turnlog/x")
            attempt(os.rename, "workspace/data", "workspace/moved")
            attempt(os.mkdir, "workspace/data/beside")
        """
        lines = await printed(source, workspace=workspace, permissions="workspace-write")
        assert lines == ["[]", "Read-only file system", "Device or resource busy", "done"]


async def test_installed_packages_stay_read_only_in_a_writable_workspace(
    printed, workspace, monkeypatch
):
    (workspace / "venv/site-packages").mkdir(parents=True)
    monkeypatch.syspath_prepend(workspace / "venv/site-packages")
    source = "attempt(open, 'workspace/venv/site-packages/new.pth', 'w')"
    lines = await printed(source, workspace=workspace, permissions="workspace-write")
    assert lines == ["Read-only file system"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root's set-id files are a danger")
async def test_root_cannot_leave_a_set_id_file(printed, workspace):
    source = """
        attempt(os.open, "workspace/new", os.O_CREAT, 0o4600)
        os.chmod("workspace/lock", 0o4600)
    """
    lines = await printed(source, workspace=workspace, permissions="workspace-write")
    assert (lines, (workspace / "lock").stat().st_mode & 0o6000) == (["Operation not permitted"], 0)


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")
@pytest.mark.parametrize(
    ("bubblewrap", "advice"),
    [(None, "apt install bubblewrap"), ("echo no namespaces; exit 1", "start (no namespaces)")],
)
async def test_without_a_sandbox_nothing_runs_and_the_user_is_told_why(
    session, tmp_path, monkeypatch, request, bubblewrap, advice
):
    if bubblewrap:
        Path(tmp_path, "bwrap").write_text(f"#!/bin/sh\n{bubblewrap}\n")
        Path(tmp_path, "bwrap").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    sandbox_problem.cache_clear()
    request.addfinalizer(sandbox_problem.cache_clear)
    assert advice in sandbox_problem()
    call = ToolCall("c", "code", json.dumps({"source": "print('ran')"}))
    result = await Tool(tool.code).run(call, ToolContext(session))
    assert (result.outcome, result.blocks[0].text) == ("error", f"Error: {sandbox_problem()}")

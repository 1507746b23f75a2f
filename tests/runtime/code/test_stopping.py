"""No process outlives its call."""

import fcntl
import subprocess
import sys
import textwrap
import time

import pytest
import trio

HOLD_A_LOCK = """
import fcntl, os, time
if os.fork() == 0:
    os.setsid()
    fcntl.flock(lock := open("workspace/lock"), fcntl.LOCK_EX)
    open("workspace/started", "w").close()
time.sleep(600)
"""


def wait_for(file):
    for _ in range(3000):
        if file.exists():
            return
        time.sleep(0.01)
    pytest.fail(f"{file.name} never appeared")


def wait_until_released(file):
    with file.open() as lock:
        for _ in range(3000):
            try:
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.01)
    pytest.fail("the sandbox is still running")


async def test_cancelling_kills_every_process(run, workspace, home):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(
            lambda: run(HOLD_A_LOCK, workspace=workspace, permissions="workspace-write")
        )
        await trio.to_thread.run_sync(wait_for, workspace / "started")
        nursery.cancel_scope.cancel()
    wait_until_released(workspace / "lock")
    assert list((home / "sandboxes").iterdir()) == []


async def test_the_hosts_death_kills_every_process_and_the_next_run_tidies_up(run, workspace, home):
    script = f"""
        import pathlib, trio, turnlog, turnlog.runtime.code
        session = turnlog.Store({str(home)!r}).session("s")
        context = turnlog.ToolContext(session, pathlib.Path({str(workspace)!r}), "workspace-write")
        trio.run(turnlog.runtime.code.code, context, {HOLD_A_LOCK!r})
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(script)]) as host:
        try:
            wait_for(workspace / "started")
            await run("")
            assert len(list((home / "sandboxes").iterdir())) == 1
        finally:
            host.kill()
    wait_until_released(workspace / "lock")
    await run("")
    assert list((home / "sandboxes").iterdir()) == []

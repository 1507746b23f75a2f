"""No process outlives its call."""

import fcntl
import subprocess
import sys
import textwrap
from contextlib import suppress

import trio

from tests.waiting import eventually

HOLD_A_LOCK = """
import fcntl, os, time
if os.fork() == 0:
    os.setsid()
    fcntl.flock(lock := open("workspace/lock"), fcntl.LOCK_EX)
    open("workspace/started", "w").close()
time.sleep(600)
"""


def is_free(file):
    with file.open() as lock, suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


async def test_cancelling_kills_every_process(run, workspace, home):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(
            lambda: run(HOLD_A_LOCK, workspace=workspace, permissions="workspace-write")
        )
        await trio.to_thread.run_sync(eventually, (workspace / "started").exists)
        nursery.cancel_scope.cancel()
    eventually(lambda: is_free(workspace / "lock"))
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
            eventually((workspace / "started").exists)
            await run("")
            assert len(list((home / "sandboxes").iterdir())) == 1
        finally:
            host.kill()
    eventually(lambda: is_free(workspace / "lock"))
    await run("")
    assert list((home / "sandboxes").iterdir()) == []

"""The code tool, in the real sandbox. Each test of a cap ends by itself if the cap fails."""

import fcntl
import io
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
import zipfile
from pathlib import Path

import openpyxl
import pytest
import trio
from PIL import Image

from turnlog import FileBlock, ImageBlock, Tool, ToolCall, ToolContext
from turnlog.runtime import code as tool
from turnlog.runtime.sandbox import sandbox_problem
from turnlog.runtime.sandbox.guest.terms import MIB

ATTEMPT = """
import os
def attempt(action, *arguments):
    try:
        action(*arguments)
        print("done")
    except OSError as error:
        print(error.strerror)
"""
HOLD_A_LOCK = """
import fcntl, os, time
if os.fork() == 0:
    os.setsid()
    fcntl.flock(lock := open("workspace/lock"), fcntl.LOCK_EX)
    open("workspace/started", "w").close()
time.sleep(600)
"""


@pytest.fixture
def run(session):
    if problem := sandbox_problem():
        pytest.skip(problem)

    async def run(source, **context):
        call = ToolCall("c", "code", json.dumps({"source": textwrap.dedent(source)}))
        return await Tool(tool.code).run(call, ToolContext(session, **context))

    return run


@pytest.fixture
def printed(run):
    async def printed(source, **context):
        result = await run(ATTEMPT + textwrap.dedent(source), **context)
        return result.blocks[0].text.splitlines()

    return printed


@pytest.fixture
def limit(monkeypatch):
    return lambda **limits: monkeypatch.setattr(tool, "LIMITS", tool.LIMITS._replace(**limits))


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/lock").touch()
    return tmp_path / "project"


def give(session, files):
    session.say("Here.", [session.attach(content, name) for name, content in files.items()])
    return list(session.files())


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


async def test_output_comes_back_in_order_and_nothing_persists(printed):
    first = "import sys; x = open('/tmp/x', 'w'); print(1); print('é', file=sys.stderr); print(3)"
    assert await printed(first) == ["1", "é", "3"]
    assert await printed("print(os.path.exists('/tmp/x'), 'x' in dir())") == ["False False"]
    assert await printed("") == ["[No output.]"]


async def test_a_failure_gives_the_output_so_far_and_how_it_ended(run, printed):
    lines = (await run("print('so far')\n{}['key']")).blocks[0].text.splitlines()
    assert lines[:4] == [
        "so far",
        "Traceback (most recent call last):",
        '  File "<code>", line 2, in <module>',
        "    {}['key']",
    ]
    assert lines[-2:] == ["KeyError: 'key'", "[The code exited with status 1.]"]
    assert await printed("exit(7)") == ["[The code exited with status 7.]"]
    assert await printed("os.abort()") == ["[The code was killed by signal 6: Aborted.]"]


async def test_a_thousand_files_are_at_their_paths_and_are_the_sources(run, session, home):
    blocks = [session.attach(b"21", "a 表.txt"), session.attach(b"1", "b.txt")]
    blocks += [FileBlock(f"{n}.txt", 1, blocks[1].attachment_id) for n in range(998)]
    session.say("Here.", blocks)
    result = await run(f"print(sum(int(open(path).read()) for path in {list(session.files())}))")
    assert [block.text for block in result.blocks] == ["1020"]
    assert result.sources == (blocks[0].attachment_id, blocks[1].attachment_id)
    assert list((home / "sandboxes").iterdir()) == []


async def test_a_file_that_the_store_has_lost_is_named(printed, session, home):
    [path] = give(session, {"lost.txt": b"lost"})
    next(home.glob("attachments/v1/file-objects/*/*")).unlink()
    assert await printed("print(1)") == [
        "1",
        f"[Missing from the store, so the code could not see: {path!r}.]",
    ]


async def test_pandas_opens_tables(printed, session):
    book, xlsx, ods = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append([42])
    book.save(xlsx)
    with zipfile.ZipFile(ods, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            '<office:document-content><table:table table:name="S"><table:table-row>'
            '<table:table-cell office:value-type="float" office:value="43"/>'
            "</table:table-row></table:table></office:document-content>",
        )
    files = {"a.XLSX": xlsx.getvalue(), "b.ods": ods.getvalue(), "c.tsv": b"n\tm\n44\t45\n"}
    *books, tsv = give(session, files)
    source = f"""
        import pandas as pd
        print([int(pd.read_excel(path, header=None).iat[0, 0]) for path in {books}])
        pd.read_csv({tsv!r}, sep="\\t").to_parquet("/tmp/t.parquet")
        print(pd.read_parquet("/tmp/t.parquet").values.tolist(), pd.options.io.excel.xls.reader)
    """
    assert await printed(source) == ["[42, 43]", "[[44, 45]] calamine"]


async def test_each_figure_comes_back_once_whether_shown_saved_or_left_open(run):
    result = await run("""
        import matplotlib.pyplot as plt
        plt.plot([1, 2]); plt.show()
        plt.figure(figsize=(3, 2)); plt.savefig("saved.png"); plt.show()
        plt.bar([1], [2]); plt.savefig("vector.svg")
    """)
    text, *images, vector = result.blocks
    assert (text.text, vector.name) == ("[No output.]", "vector.svg")
    assert [image.name for image in images] == ["figure-1.png", "figure-2.png", "saved.png"]
    assert (images[2].width, images[2].height) == (300, 200)


async def test_files_come_back_but_links_and_pipes_do_not(run, session, home):
    result = await run(f"""
        import os
        os.mkdir("out")
        open("out/table.csv", "w").write("a,b")
        open("broken.png", "wb").write(b"not a picture")
        open(b"odd\\xff", "w").close()
        os.symlink({str(home)!r}, "home"); os.symlink("/proc/self/environ", "link")
        os.mkfifo("pipe")
    """)
    text, *files = result.blocks
    assert {type(file) for file in files} == {FileBlock}
    assert {file.name: session.path(file).read_bytes() for file in files} == {
        "broken.png": b"not a picture",
        "odd\ufffd": b"",
        "out_table.csv": b"a,b",
    }
    assert text.text.splitlines() == [
        "[Returned as files, being damaged or too large as images: 'broken.png'.]",
        "[Not returned (links and special files are left out): 'home', 'link', 'pipe'.]",
    ]


async def test_what_does_not_fit_in_a_result_is_named(run, limit):
    limit(returned_files=21, returned_bytes=MIB)
    Image.new("RGB", (2, 2)).save(png := io.BytesIO(), "PNG")
    result = await run(f"""
        open("0.bin", "wb").truncate(2 * 2**20)
        for n in range(1, 23):
            open(f"{{n}}.png", "wb").write({png.getvalue()!r})
    """)
    assert [type(block) for block in result.blocks[1:]] == [ImageBlock] * 20 + [FileBlock]
    assert result.blocks[0].text.splitlines() == [
        "[Returned as files, since a result shows 20 images: '21.png'.]",
        "[Not returned (over the limit of 1 MiB in all): '0.bin'.]",
        "[Not returned (over the limit of 21 files): '22.png'.]",
    ]


async def test_the_log_and_other_sessions_files_are_out_of_reach(printed, store, home, tmp_path):
    other = store.session("other")
    other.configure(model="m")
    [theirs] = give(other, {"theirs.txt": b"private"})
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


async def test_attachments_cannot_be_changed(printed, session, home, tmp_path):
    [path] = give(session, {"a.txt": b"original"})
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


async def test_the_time_limit_keeps_what_was_printed_and_written(run, limit):
    limit(seconds=2)
    result = await run("import time; open('part', 'w').close(); print('begun'); time.sleep(60)")
    assert result.blocks[0].text.splitlines() == [
        "begun",
        "[The code was stopped at the limit of 2 seconds.]",
        "[The files that it wrote may be incomplete.]",
    ]
    assert result.blocks[1].name == "part"


async def test_memory_is_capped_in_one_process_and_across_several(printed, limit):
    limit(memory_bytes=128 * MIB)
    assert (await printed("b'x' * 200 * 2**20"))[-2] == "MemoryError"
    source = """
        import time
        os.fork(); os.fork()
        held = b"x" * 60 * 2**20
        time.sleep(20)
    """
    assert await printed(source) == ["[The code was stopped at the limit of 128 MiB of memory.]"]


async def test_forked_workers_are_not_charged_twice_for_what_they_share(printed, limit):
    limit(memory_bytes=256 * MIB)
    source = """
        import multiprocessing, time
        held = b"x" * 100 * 2**20
        with multiprocessing.Pool(3) as pool:
            print(pool.map(time.sleep, [0.1] * 3))
    """
    assert await printed(source) == ["[None, None, None]"]


async def test_memory_that_cannot_be_counted_is_refused(printed):
    source = "import mmap; attempt(os.memfd_create, 'x'); attempt(mmap.mmap, -1, 4096)"
    assert await printed(source) == ["Function not implemented", "Operation not permitted"]


@pytest.mark.parametrize(
    "start",
    [
        "os.fork() or (time.sleep(20), os._exit(0))",
        "threading.Thread(target=time.sleep, args=[20], daemon=True).start()",
    ],
)
async def test_processes_and_threads_are_capped(printed, limit, start):
    limit(tasks=8)
    source = f"""
        import threading, time
        try:
            for running in range(1, 20):
                {start}
        except (BlockingIOError, RuntimeError):
            print(running)
    """
    assert await printed(source) == ["8", "[A process or thread was refused at the limit of 8.]"]


async def test_scratch_space_is_capped_and_there_is_no_other(printed, limit):
    limit(scratch_bytes=MIB, scratch_entries=100)
    source = """
        from pathlib import Path
        for folder in (".", "/tmp", "/dev/shm", "/", "/dev"):
            attempt(lambda: [Path(folder, name).write_bytes(bytes(700_000)) for name in "ab"])
    """
    lines = await printed(source)
    assert lines == ["No space left on device"] * 3 + ["Read-only file system"] * 2
    source = "import time; [os.mkdir(f'/tmp/{n}') for n in range(200)]; time.sleep(20)"
    assert await printed(source) == ["[The code was stopped at the limit of 100 scratch files.]"]


async def test_long_output_keeps_its_ends_and_a_flood_is_stopped(printed, limit):
    limit(shown_bytes=10, printed_bytes=MIB)
    lines = await printed("print('start' + '.' * 5000 + 'last')")
    assert lines == ["start", "[5,000 bytes of output are left out here.]", "last"]
    lines = await printed("import time; print('x' * 2**21); time.sleep(20)")
    assert lines[-1] == "[The code was stopped at the limit of 1 MiB of output.]"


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

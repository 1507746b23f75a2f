"""What the code may use. Each test ends by itself if its cap fails."""

import pytest

from turnlog.runtime.sandbox.guest.terms import MIB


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


async def test_open_files_are_capped(printed):
    source = "attempt(os.dup2, 1, 255); attempt(os.dup2, 1, 256)"
    assert await printed(source) == ["done", "Bad file descriptor"]


async def test_one_file_is_capped_even_in_the_workspace(printed, limit, workspace):
    limit(scratch_bytes=MIB)
    source = "for size in (2**20, 2**20 + 1): attempt(os.truncate, 'workspace/lock', size)"
    lines = await printed(source, workspace=workspace, permissions="workspace-write")
    assert lines == ["done", "File too large"]


@pytest.mark.parametrize("more", [0, 1])
async def test_output_is_cut_and_stopped_only_past_its_limits(printed, more):
    for most, note in ((30_000, "left out"), (16 * MIB, "was stopped")):
        lines = await printed(f"print(end='x' * {most + more})")
        assert any(note in line for line in lines) == bool(more)


@pytest.mark.parametrize("more", [0, 1])
async def test_files_are_left_out_only_past_their_limits(run, limit, more):
    limit(returned_bytes=MIB)
    many = await run(f"for n in range({50 + more}): open(str(n), 'w').close()")
    large = await run(f"open('large', 'w').truncate({MIB + more})")
    assert (len(many.blocks[1:]), len(large.blocks[1:])) == (50, 1 - more)
    assert ("Not returned" in many.text) == ("Not returned" in large.text) == bool(more)

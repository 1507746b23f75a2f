"""What the code is given, and what comes back."""

import io
import zipfile

import openpyxl
from PIL import Image

from turnlog import FileBlock, ImageBlock
from turnlog.runtime.sandbox.guest.terms import MIB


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


async def test_a_file_that_the_store_has_lost_is_named(printed, give, home):
    [path] = give({"lost.txt": b"lost"})
    next(home.glob("attachments/v1/file-objects/*/*")).unlink()
    assert await printed("print(1)") == [
        "1",
        f"[Missing from the store, so the code could not see: {path!r}.]",
    ]


async def test_pandas_opens_tables(printed, give):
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
    *books, tsv = give(files)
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

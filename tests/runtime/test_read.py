import os
import re

import pytest

from tests.samples import picture
from turnlog import ImageBlock, ToolContext, ToolError, read


@pytest.fixture
def workspace(tmp_path):
    """It contains the home, as a user's own home folder would."""
    return tmp_path.resolve()


@pytest.fixture
def context(session, workspace):
    return ToolContext(session, workspace)


def attach(context, data, name="file.txt"):
    context.session.say("", [context.session.attach(data, name, as_file=True)])
    return list(context.session.files())[-1]


def text(context, path, **options):
    return read(context, path, **options).blocks[0].text


def test_paging_gives_back_every_character(context):
    content = "".join(f"line {n}\n" for n in range(2500)) + "x" * 70_000 + "\nlast 中文"
    path, pages, onward = attach(context, content.encode()), [], {}
    while cut := re.search(
        r"\[(Lines|Part).*with (.*)\.\]\Z", page := text(context, path, **onward)
    ):
        pages.append(page[: cut.start() - (cut[1] == "Part")])
        onward = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", cut[2])}
    assert "".join([*pages, page]) == content
    assert max(map(len, pages)) <= 30_000
    assert text(context, path, offset=3, limit=1).startswith("line 2\n[Lines 3 to 3 shown")
    assert text(context, path, offset=9999) == "[Nothing there: the file ends at line 2502.]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_is_decoded(context, encoding):
    content = "Le café coûte 3 € à Besançon, où l’été est très agréable.\n"  # noqa: RUF001
    assert text(context, attach(context, content.replace("\n", "\r\n").encode(encoding))) == content


def test_a_result_names_the_object_it_came_from(context):
    path = attach(context, b"\x1b[31mred\x1b[0m\n" * 9)
    assert read(context, path).sources[0] == context.session.files()[path].attachment_id
    assert text(context, "file.txt") == text(context, path)


def test_images_are_shown(context, workspace):
    (workspace / "plot.bin").write_bytes(picture("BMP"))
    for path in ("plot.bin", attach(context, picture(), "as-a-file.png")):
        assert isinstance(read(context, path).blocks[0], ImageBlock)


def test_it_says_what_it_cannot_read(context, workspace):
    os.mkfifo(workspace / "pipe")
    (workspace / "cut.png").write_bytes(picture(size=(200, 200))[:-60])
    archive = attach(context, b"\x1f\x8b\x08" + bytes(99), "a.gz")
    for path, cause in (("pipe", "a pipe"), ("cut.png", "damaged"), (archive, "cannot read")):
        with pytest.raises(ToolError, match=cause):
            read(context, path)
    assert text(context, attach(context, b"", "empty")) == "[The file is empty.]"


def test_the_workspace_can_be_listed_and_read(context, workspace):
    (workspace / "docs").mkdir()
    (workspace / "docs/a.md").write_text("inside")
    (workspace / "link").symlink_to("docs/a.md")
    assert text(context, "docs") == "a.md\n"
    for path in ("docs/a.md", "link", "docs/../docs/a.md", str(workspace / "docs/a.md")):
        assert text(context, path) == "inside"


def test_nothing_else_is_within_reach(home, store, context, workspace, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "secret"
    outside.write_text("SECRET")
    (workspace / "file-link").symlink_to(outside)
    (workspace / "folder-link").symlink_to(outside.parent)
    (workspace / "loop").symlink_to("loop")
    (workspace / "through-a-loop").symlink_to("loop/../file-link")
    mine = attach(context, b"mine")
    theirs = attach(ToolContext(store.session("other")), b"SECRET")
    for path in (
        theirs,
        f"home/{theirs}",
        str(home / theirs),
        f"{mine}/../../../../../../{theirs}",
        "home/log.sqlite3",
        "home",
        str(outside),
        os.path.relpath(outside, workspace),
        "file-link",
        "folder-link/secret",
        "loop/../file-link",
        "through-a-loop",
        "nul\0",
    ):
        for reach in (context, ToolContext(context.session)):
            with pytest.raises(ToolError, match="is not"):
                read(reach, path)

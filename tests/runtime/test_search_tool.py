import pytest

from tests.samples import pdf, workbook, zipped
from turnlog import ToolContext, ToolError, search


def found(session, query, **options):
    return search(ToolContext(session), query, **options).blocks[0].text


def test_excerpts_name_their_file_and_place(store, session):
    files = {
        "paper.pdf": pdf("an opening", "the turbine failed"),
        "book.xlsx": workbook(North="widget", South="gadget"),
        "memo.txt": "会议决定提高预算。\n東京の天気は晴れです。".encode(),
        "bundle.zip": zipped({"a": "turbine"}),
    }
    session.say("", [store.attach(data, name) for name, data in files.items()])
    assert found(session, "Why did the turbines fail?").startswith('1. "paper.pdf", Page 2\n')
    assert found(session, "gadget").startswith('1. "book.xlsx", Sheet: South\n')
    assert found(session, "预算").startswith('1. "memo.txt"')
    assert found(session, "天気").startswith('1. "memo.txt"')
    assert '"bundle.zip" was not searched' in found(session, "turbine")
    assert found(session, "turbine", file="book.xlsx").startswith("Nothing matches in 1 file")


def test_only_this_sessions_files_are_searched(store, session):
    other = store.session("other")
    other.say("", [store.attach(b"their secret", "a.txt")])
    assert "their secret" in found(other, "secret")
    session.say("", [store.attach(b"my notes", "b.txt")])
    assert "their secret" not in found(session, "secret")
    with pytest.raises(ToolError, match="not an attachment of this session"):
        found(session, "secret", file=next(iter(other.files())))


def test_a_failure_to_index_has_a_stable_code_and_can_be_retried(home, store, session):
    session.say("", [store.attach(b"my notes", "b.txt")])
    (home / "search").write_text("in the way")
    with pytest.raises(ToolError, match="SEARCH_NOT_READY"):
        found(session, "notes")
    (home / "search").unlink()
    assert "my notes" in found(session, "notes")

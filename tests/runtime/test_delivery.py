"""How files get to the model in each mode, and what it is and is not told of them."""

import json

import pytest
import xlwt

from tests.attachments.extractors.samples import document, ods
from tests.formats import Say, refusal, use
from tests.samples import logged, parquet, pdf, picture, workbook, written
from turnlog import Agent, Model, ToolSpec, read
from turnlog.attachments import extractors
from turnlog.attachments.objects import Objects
from turnlog.runtime.sandbox import sandbox_problem


@pytest.fixture
def agent(provider):
    return lambda **options: Agent(Model("m", provider.url), **{"tools": [read], **options})


def test_every_kind_of_table_goes_to_code_unparsed(store, session):
    (old := xlwt.Workbook()).add_sheet("S").write(0, 0, 1)
    tables = {"xlsx": workbook(), "xls": written(old.save), "ods": ods(""), "parquet": parquet()}
    tables |= {"csv": b"a,b\n1,2\n", "tsv": b"a\tb\n1\t2\n"}
    session.configure(
        tools=[ToolSpec(reader, "Reads.", {}, reader) for reader in ("code", "search")]
    )
    session.say("", [store.attach(content, f"a.{kind}") for kind, content in tables.items()])
    session.log_request()
    assert [(r.kind, r.reader) for r in session.readings()] == [(kind, "code") for kind in tables]
    assert logged(session, "file/derived") == []


@pytest.mark.skipif(bool(sandbox_problem()), reason="there is no sandbox")
def test_the_sandbox_gets_no_file_until_code_runs(home, store, session, provider):
    agent = Agent(Model("m", provider.url))
    agent.run_sync(session, "keep this", [store.attach(workbook(), "a.xlsx")])
    assert (b"code path" in provider.bodies[0], (home / "sandboxes").exists()) == (True, False)
    [path] = session.files()
    provider.script = [use("code", source=f"print(open({path!r}, 'rb').read(2))")]
    agent.run_sync(session, "now open it")
    assert provider.messages[-1]["content"].strip() == "b'PK'"


def test_no_error_text_or_place_on_disk_reaches_the_model(
    home, store, session, provider, agent, monkeypatch
):
    def fail(*_):
        raise extractors.ExtractionError("unparseable", f"PARSER SAYS {home}")

    monkeypatch.setattr(extractors, "extract", fail)
    provider.script = [refusal("Could not process image. PROVIDER SAYS")]
    agent().run_sync(session, "look", [picture(), store.attach(document("x"), "a.docx")])
    told = provider.bodies[-1].decode()
    assert ("it is damaged" in told, "the provider refused it" in told) == (True, True)
    assert [text for text in ("SAYS", str(home), "file-objects") if text in told] == []


@pytest.mark.parametrize("permissions", ["read-only", "workspace-write"])
def test_a_handle_says_how_to_delegate_and_its_path_opens(
    store, session, provider, agent, tmp_path, permissions
):
    provider.script = [lambda _: use("read", path=next(iter(session.files())))]
    reader = agent(policy="handle", workspace=tmp_path, permissions=permissions)
    reader.run_sync(session, "look", [store.attach(pdf("the words"), "a.pdf")])
    for phrase in (*session.files(), "when you delegate", "cannot see the path, say so"):
        assert phrase.encode() in provider.bodies[0]
    assert [b"the words" in body for body in provider.bodies] == [False, True]


@pytest.mark.parametrize("mode", ["queue", "follow_up", "steer"])
@pytest.mark.parametrize("line", ["/plan", "/goal sort it"])
def test_a_plan_or_a_goal_admits_files_in_every_mode(store, session, provider, agent, line, mode):
    provider.otherwise = Say("[goal: done]")
    agent().command(session, line)
    session.inbox.submit("look", [picture(), session.stage(b"staged words", "a.txt")], mode=mode)
    agent().resume_sync(session)
    sent = json.dumps(provider.messages)
    assert sent.index("look") < sent.index("image_url") < sent.index("staged words")


@pytest.mark.parametrize("line", ["/plan use these", "/goal use these", "/goal edit use these"])
def test_a_command_takes_a_mixed_batch_in_order_and_reads_no_file_again(
    session, agent, monkeypatch, line
):
    agent().command(session, "/goal an earlier one")
    receipts = [session.stage(*file) for file in [(b"x", "a"), (picture(), "b"), (b"y", "c")]]
    for method in ("stage", "chunks", "path"):
        monkeypatch.setattr(Objects, method, lambda *_: pytest.fail("a file was read or copied"))
    agent().command(session, line, receipts)
    batches = [[file.name for file in sent.attachments] for sent in session.inbox.waiting()]
    assert [batch for batch in batches if batch] == [["a", "b", "c"]]

"""How each file reaches the model, end to end through `turnlog run`."""

import base64
import json
import re

import pytest

from tests.attachments.extractors.samples import document
from tests.provider import calls, says
from tests.samples import parquet, pdf, picture, workbook, zipped
from turnlog.runtime.sandbox import sandbox_problem

pytestmark = pytest.mark.skipif(bool(sandbox_problem()), reason=f"no sandbox: {sandbox_problem()}")

SMALL_LIMITS = "text_tokens = 300\nfile_bytes = 5000\n"
FILES = {
    "fits.xlsx": workbook(S="xlsxfits"),
    "fits.csv": b"item,amount\ncsvfits,1\n",
    "long.xlsx": workbook(200, S="xlsxlong"),
    "long.csv": b"item,amount\n" + b"csvlong,1\n" * 200,
    "data.parquet": parquet(),
    "bundle.zip": zipped({"a": "text"}),
    "small.pdf": pdf("pdfsmall"),
    "large.pdf": pdf("pdflarge", padding=6000),
    "fits.docx": document("docxfits"),
    "fits.txt": b"txtfits",
    "long.docx": document(*["docxlong and more words"] * 200),
    "long.txt": b"txtlong and more words\n" * 200,
    "locked.pdf": pdf("pdflocked", password="secret"),
    "cut.pdf": pdf("pdfcut")[:200],
    "scan.pdf": pdf("", padding=6000),
    "empty.txt": b"",
    "cut.docx": document("docxcut")[:-300],
    "really-a-workbook.TXT": workbook(S="mislabelled"),
    "photo.png": picture(),
}


@pytest.fixture
def run(cli, provider, tmp_path, home):
    def run(*names, tools=None, config=None, more=(), code=0):
        if config is not None:
            home.mkdir(exist_ok=True)
            (home / "config.toml").write_text(config)
        words = ["--tools", tools] if tools else []
        for name in names:
            (tmp_path / name).write_bytes(FILES[name])
            words += ["--attach", tmp_path / name]
        if "--endpoint" not in more:
            words += ["--base-url", provider.url]
        return cli("run", "Go.", "--session", "s", *words, *more, code=code)

    return run


def lines(provider):
    """The newest inventory line of each file."""
    texts = []
    for message in provider.messages:
        content = message["content"] or ""
        texts += [content] if isinstance(content, str) else [p.get("text", "") for p in content]
    return dict(re.findall(r'^- "([^"]+)"; (.*)$', "\n".join(texts), re.M))


def readers(provider):
    return {name: re.search(r"reader: (\w+)", line)[1] for name, line in lines(provider).items()}


def sent_natively(provider, name):
    return base64.b64encode(FILES[name]) in provider.bodies[-1]


OUTCOMES = {  # With code only, search only, and both.
    "fits.xlsx": ("code", "text", "code"),
    "fits.csv": ("code", "text", "code"),
    "long.xlsx": ("code", "search", "code"),
    "long.csv": ("code", "search", "code"),
    "data.parquet": ("code", "unavailable", "code"),
    "bundle.zip": ("code", "unavailable", "code"),
    "small.pdf": ("provider", "provider", "provider"),
    "large.pdf": ("code", "search", "search"),
    "fits.docx": ("text", "text", "text"),
    "fits.txt": ("text", "text", "text"),
    "long.docx": ("code", "search", "search"),
    "long.txt": ("code", "search", "search"),
    "locked.pdf": ("code", "unavailable", "code"),
    "cut.pdf": ("code", "unavailable", "code"),
    "scan.pdf": ("code", "unavailable", "code"),
    "empty.txt": ("code", "unavailable", "code"),
    "cut.docx": ("code", "unavailable", "code"),
    "really-a-workbook.TXT": ("code", "text", "code"),
}


@pytest.mark.parametrize(("column", "tools"), list(enumerate(["code", "search", "code,search"])))
def test_each_kind_of_file_gets_its_reader(cli, run, provider, column, tools):
    run(*OUTCOMES, tools=tools, config=SMALL_LIMITS)
    expected = {name: row[column] for name, row in OUTCOMES.items()}
    assert readers(provider) == expected

    for name in ("fits.xlsx", "fits.csv", "long.xlsx", "fits.docx", "long.txt", "large.pdf"):
        marker = "".join(reversed(name.split("."))).encode()
        assert (marker in provider.bodies[0]) == (expected[name] == "text"), name
    assert [name for name in FILES if name.endswith("pdf") and sent_natively(provider, name)] == [
        "small.pdf"
    ]
    assert all(("code path" in line) == ("code" in tools) for line in lines(provider).values())
    reasons = {"large.pdf": "too large to send", "long.txt": "too long", "locked.pdf": "encrypted"}
    reasons |= {"cut.pdf": "damaged", "cut.docx": "damaged", "empty.txt": "no text"}
    shown = cli("show", "s").out
    for name, reason in reasons.items():
        assert reason in lines(provider)[name]
        assert re.search(
            rf"{name} \(\w+\): {expected[name]}, by the automatic policy.*{reason}", shown
        )
    cli("verify")


ONE_PAGE = "[profiles.openai-chat]\nrequest_pages = 1"
TAKES_TABLES = '[profiles.openai-chat]\nmedia_types = ["text/csv", "application/pdf"]\n'


@pytest.mark.parametrize(
    ("config", "tools", "expected"),
    [
        # The endpoint takes tables: within its capacity, and then over it.
        (TAKES_TABLES, "search", {"fits.csv": "provider"}),
        ("file_bytes = 9\n" + TAKES_TABLES, "search", {"fits.csv": "search"}),
        # A document over capacity tries search and code before text.
        ("file_bytes = 9", "code", {"small.pdf": "code"}),
        (ONE_PAGE, "search", {"small.pdf": "provider", "large.pdf": "search"}),
        # The type is unsupported, so the next in the list is tried.
        ('profile = "text-only"', "search", {"small.pdf": "text", "photo.png": "unavailable"}),
        # The turn's budget is spent, and a later file that fits is still admitted.
        (
            "context_tokens = 3200",
            "search",
            {"long.txt": "text", "long.docx": "search", "fits.txt": "text"},
        ),
        # What no reader takes gets a handle, if `read` can use it.
        (
            SMALL_LIMITS,
            "read",
            {"large.pdf": "handle", "locked.pdf": "unavailable", "bundle.zip": "unavailable"},
        ),
    ],
)
def test_each_obstacle_leads_to_the_next_reader(run, provider, config, tools, expected):
    run(*expected, tools=tools, config=config)
    assert readers(provider) == expected


def test_code_gets_the_workbook_and_the_provider_gets_the_pdf(cli, run, provider):
    def totals(_):
        book, paper = (
            re.search(r'path: "(.*)"', lines(provider)[n])[1] for n in ("fits.xlsx", "small.pdf")
        )
        source = f"import os, pandas\ntotal = pandas.read_excel({book!r}).amount.sum()\n"
        source += f"print(total, os.path.getsize({paper!r}))"
        return calls(("code", {"source": source}))

    provider.script = [totals, lambda request: says(request["messages"][-1]["content"])]
    assert f"60 {len(FILES['small.pdf'])}" in run("fits.xlsx", "small.pdf", tools="code").out
    assert b"xlsxfits" not in provider.bodies[-1]
    assert sent_natively(provider, "small.pdf")
    assert "xlsx/" not in cli("show", "s").out, "the workbook was parsed"


def test_a_smaller_endpoint_moves_a_pdf_to_search(run, provider, home):
    endpoints = f"""
        [endpoints.big]
        base_url = "{provider.url}"
        model = "big"
        [endpoints.small]
        base_url = "{provider.url}"
        model = "small"
        file_bytes = 1000
    """
    run("large.pdf", tools="search", config=endpoints, more=["--endpoint", "big"])
    assert sent_natively(provider, "large.pdf")
    run(more=["--endpoint", "small"])
    assert "reader: search" in lines(provider)["large.pdf"]
    assert "too large to send directly" in lines(provider)["large.pdf"]
    assert not sent_natively(provider, "large.pdf")
    assert not (home / "search").exists()

    provider.script = [calls(("search", {"query": "pdflarge"}))]
    run()
    assert json.loads(provider.bodies[-1])["model"] == "small"
    assert provider.messages[-1]["content"].startswith('1. "large.pdf", Page 1\n   pdflarge')


def test_without_code_the_workbook_is_derived_once_and_sent_once(cli, run, provider):
    run("fits.xlsx", "fits.txt", tools="code")
    for tools in ("none", "none", "search", "code", "read"):
        run(tools=tools)
        body = provider.bodies[-1]
        assert (body.count(b"xlsxfits 0"), body.count(b"txtfits")) == (tools != "code", 1)
        assert body.count(b"Attachment inventory") == 1
    assert provider.bodies[2].startswith(provider.bodies[1][:-2])
    assert len(re.findall("file/derived +xlsx", cli("show", "s").out)) == 1
    assert [cli("request", "s", n + 1).stdout for n in range(6)] == provider.bodies
    cli("verify")


@pytest.mark.parametrize(("tools", "policy"), [("none", "automatic"), ("search", "classic")])
def test_classic_goes_by_type_and_states_its_cuts(run, provider, tools, policy):
    names = "long.csv", "fits.docx", "small.pdf", "bundle.zip"
    done = run(*names, tools=tools, config=SMALL_LIMITS, more=["--policy", policy])
    assert list(readers(provider).values()) == ["text", "text", "provider", "unavailable"]
    assert 0 < provider.bodies[0].count(b"csvlong") < 100
    assert "cut after the first 900 bytes" in lines(provider)["long.csv"]
    assert "cut after the first 900 bytes" in done.err


def test_the_handle_policy_sends_no_file_and_stays_with_the_session(run, provider):
    run("small.pdf", "photo.png", more=["--policy", "handle"])
    run("fits.txt")
    assert provider.bodies[1].startswith(provider.bodies[0][:-2])
    assert provider.bodies[1].count(b"saved read-only at") == 2
    assert (sent_natively(provider, "photo.png"), sent_natively(provider, "small.pdf")) == (
        True,
        False,
    )
    run(tools="none")
    assert provider.bodies[2].count(b"You cannot read it") == 2
    assert b"attachments/v1" not in provider.bodies[2]


def test_a_choice_for_one_file_outranks_the_configuration(run, provider):
    choice = ["--reader", "fits.xlsx=text"]
    run("fits.xlsx", "fits.txt", config='routes = {"*" = "search"}', more=choice)
    assert readers(provider) == {"fits.xlsx": "text", "fits.txt": "search"}
    assert "must be an attached file" in run(more=choice, code=2).err


def test_a_staged_file_is_cited_by_its_receipt_once(cli, run, provider, tmp_path):
    (tmp_path / "notes.txt").write_text("staged words")
    receipt = cli("stage", "s", tmp_path / "notes.txt").out.strip()
    (tmp_path / "notes.txt").unlink()
    run(more=["--receipt", receipt])
    assert b"staged words" in provider.bodies[0]
    assert "FILE_NOT_STAGED" in run(more=["--receipt", receipt], code=1).err


def test_with_no_sandbox_code_is_not_loaded_and_the_user_is_told(cli, provider):
    done = cli(
        "run", "hi", "--base-url", provider.url, "--tools", "read,code", env={"PATH": "/none"}
    )
    assert "bubblewrap" in done.err
    assert [tool["function"]["name"] for tool in json.loads(provider.bodies[0])["tools"]] == [
        "read"
    ]


def test_extract_prints_the_text_or_the_cause(cli, tmp_path):
    causes = {
        "locked.pdf": "encrypted",
        "cut.docx": "damaged",
        "bundle.zip": "zip",
        "scan.pdf": "scan",
    }
    for name in ("fits.xlsx", *causes):
        (tmp_path / name).write_bytes(FILES[name])
    assert "xlsxfits 2" in cli("extract", tmp_path / "fits.xlsx").out
    for name, cause in {**causes, "absent": "no such file", "": "not a file"}.items():
        failed = cli("extract", tmp_path / name, code=1)
        assert failed.out == ""
        assert cause in failed.err.rpartition(": ")[2]

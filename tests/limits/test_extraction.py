"""Each limit is scaled down, so the extractor runs here and not in a worker."""

import io
import zipfile
from importlib import import_module

import pytest
from msgspec.structs import replace

from tests.attachments.extractors.samples import ods, pptx, xlsx
from tests.samples import parquet, pdf
from turnlog.attachments.extractors import ExtractionError, limits
from turnlog.attachments.extractors.kinds import EXTRACTORS
from turnlog.attachments.extractors.output import write

BOOK = xlsx("<row><c><v>1</v></c><c><v>2</v></c><c><v>3</v></c></row>" * 2)
EXPANDED = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(BOOK)).infolist())
ODS = ods(
    '<table:table table:name="S"><table:table-row table:number-rows-repeated="2">'
    '<table:table-cell table:number-columns-repeated="3"><text:p>x</text:p></table:table-cell>'
    "</table:table-row></table:table>"
)
SLIDE = "<p:cSld><p:spTree><p:sp><p:txBody><a:p><a:r><a:t>x</a:t></a:r></a:p></p:txBody></p:sp>"
SLIDE += "</p:spTree></p:cSld>"


@pytest.fixture
def extracts(tmp_path, monkeypatch):
    def extracts(kind, content, limit, most):
        monkeypatch.setattr(limits, limit, replace(getattr(limits, limit), most=most))
        (path := tmp_path / "file").write_bytes(content)
        module = import_module(f"turnlog.attachments.extractors.{EXTRACTORS[kind].module}")
        return write(module.read(path), EXTRACTORS[kind], io.BytesIO(), None)

    return extracts


@pytest.mark.parametrize(
    ("kind", "content", "limit", "amount"),
    [
        ("xlsx", BOOK, "EXPANDED", EXPANDED / 2**20),
        ("xlsx", BOOK, "TEXT", len("[Sheet: S]\n" + "1\t2\t3\n" * 2) / 2**20),
        ("xlsx", BOOK, "CELLS", 6),
        ("csv", b"a,b,c\n1,2,3\n", "CELLS", 6),
        ("ods", ODS, "CELLS", 6),
        ("parquet", parquet(), "CELLS", 3),
        ("xlsx", BOOK, "COLUMNS", 3),
        ("ods", ODS, "COLUMNS", 3),
        ("pdf", pdf("a", "b"), "PAGES", 2),
        ("pptx", pptx(SLIDE, SLIDE), "PAGES", 2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_at_a_limit_is_read_and_one_past_it_is_too_large(
    extracts, kind, content, limit, amount
):
    assert extracts(kind, content, limit, amount)
    with pytest.raises(ExtractionError, match=getattr(limits, limit).unit) as caught:
        extracts(kind, content, limit, amount - 2**-20)
    assert caught.value.reason == "too_large"


def test_the_ratio_of_expansion_counts_only_above_a_size(extracts, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_FROM", EXPANDED)
    assert extracts("xlsx", BOOK, "EXPANSION", 0)
    monkeypatch.setattr(limits, "EXPANSION_FROM", EXPANDED - 1)
    assert extracts("xlsx", BOOK, "EXPANSION", EXPANDED / len(BOOK))
    with pytest.raises(ExtractionError, match="times its own size"):
        extracts("xlsx", BOOK, "EXPANSION", (EXPANDED - 1) / len(BOOK))


def test_plain_text_has_no_limit(extracts):
    assert extracts("text", b"some words", "TEXT", 0)

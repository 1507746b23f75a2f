import gzip
import zipfile

import pytest
from PIL import Image

from tests.attachments.extractors.samples import compound, docx, ods, pptx, xlsx
from tests.samples import pdf, written, zipped
from turnlog.attachments.extractors import MARKED, Format, extractor_for, identify

FILES = {
    "xlsx": xlsx(""),
    "xls": compound("Workbook"),
    "ods": ods(""),
    "docx": docx(""),
    "pptx": pptx(""),
    "pdf": pdf("a"),
    "image": written(lambda file: Image.new("RGB", (4, 4)).save(file, "PNG")),
    "archive": zipped({"book.xlsx": xlsx("")}, zipfile.ZIP_STORED),
    "binary": bytes(range(256)),
}


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("name", ["file", "wrong.csv", "WRONG.PDF"])
def test_content_outranks_the_name(saved, kind, name):
    assert identify(saved(FILES[kind]), name).kind == kind


@pytest.mark.parametrize(
    ("content", "name", "kind"),
    [
        ("a,b\n1,2\n3,4\n", "data.txt", "text"),
        ("a,b\n1,2\n3,4\n", "export.xls", "csv"),
        ("a\tb\n1\t2\n3\t4\n", "export", "tsv"),
        ("one column\n", "LIST.CSV", "csv"),
        ("f(a, b);\ng(c, d);\nh(e, f);\n", "main.c", "text"),
        ('{"a": 1, "b": 2}\n' * 5, "data.csv", "text"),
        ("<html><table><tr><td>1</td></tr></table></html>", "report.xls", "text"),
        ("<svg xmlns='http://www.w3.org/2000/svg'/>", "logo.svg", "text"),
        ("\x1b[31mfailed\x1b[0m\n" * 20, "build.log", "text"),
        ("Every PDF starts with %PDF-1.7 or so.", "notes.pdf", "text"),
        ("MZ,Mozambique\nZA,South Africa\n", "codes.csv", "csv"),
        ("PAR1,PAR2\n1,2\n", "runs.csv", "csv"),
        (b"\xef\xbb\xbf\n" + pdf("a"), "download", "pdf"),
        (gzip.compress(b"a,b\n"), "data.csv", "archive"),
        ("", "empty.DOCX", "docx"),
        ("", "empty", "text"),
        (compound("EncryptedPackage"), "secret.pptx", "pptx"),
        (compound("WordDocument"), "old.docx", "binary"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 16 else "",
)
def test_the_name_only_breaks_ties(saved, content, name, kind):
    assert identify(saved(content), name).kind == kind


@pytest.mark.parametrize("kind", ["xlsx", "docx", "pptx", "pdf"])
def test_a_truncated_file_keeps_its_kind_and_is_unparseable(saved, failure_of, kind):
    content = FILES[kind][: len(FILES[kind]) * 2 // 3]
    assert identify(saved(content), "file").kind == kind
    assert failure_of(content).reason == "unparseable"


def test_text_has_the_media_type_of_its_name(saved):
    assert identify(saved("{}"), "a.json") == Format("text", "application/json")
    assert identify(saved("{}"), "a.png") == Format("text", "text/plain")


def test_only_kinds_with_text_have_an_extractor(failure_of):
    assert [extractor_for(kind) for kind in ("xlsx", "image", "archive")] == ["xlsx/1", None, None]
    assert {"xlsx", "xls", "ods", "pdf", "pptx"} == MARKED
    assert failure_of(FILES["archive"]).reason == "no_text"


@pytest.mark.parametrize("name", ["a.xlsx", "a.docx", "a.pptx"])
def test_an_encrypted_office_file_says_so(failure_of, name):
    failure = failure_of(compound("EncryptedPackage"), name)
    assert (failure.code, failure.reason) == ("EXTRACTION_FAILED", "encrypted")
    assert "password" in str(failure)


@pytest.mark.parametrize("content", ["", " \n", xlsx(""), docx("<w:p/>"), pptx("")], ids=len)
def test_an_empty_file_has_no_text(failure_of, content):
    assert failure_of(content).reason == "no_text"

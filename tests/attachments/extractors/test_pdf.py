import pytest
from pypdf.generic import RectangleObject, TextStringObject

from tests.samples import dictionary, pdf
from turnlog.attachments.extractors import ExtractionError, extract, inspect_pdf


def test_pages_are_marked_and_counted(text_of, saved):
    content = pdf("A long hyphen-\nated word\n[Page 7]", "", "End")
    assert text_of(content) == (
        "[Page 1]\nA long hyphenated word\n\\[Page 7]\n[Page 2]\n"
        "(no text on this page: it is blank, or a scan or pictures only)\n[Page 3]\nEnd\n"
    )
    assert inspect_pdf(saved(content)) == 3


def test_form_values_and_comments_are_on_their_page(text_of):
    def annotate(writer):
        for subtype, key, text in (("/Widget", "/V", "Zoë"), ("/Text", "/Contents", "Sign")):
            entries = {"/Subtype": subtype, "/Rect": RectangleObject([0, 0, 9, 9])}
            texts = {"/T": TextStringObject("Name"), key: TextStringObject(text)}
            writer.add_annotation(0, dictionary(entries | texts))

    assert text_of(pdf("Form", "End", edit=annotate)) == (
        "[Page 1]\nForm\n[Field Name] Zoë\n[Comment by Name] Sign\n[Page 2]\nEnd\n"
    )


def test_a_scan_has_no_text_however_low_the_limit(saved, out):
    with pytest.raises(ExtractionError, match="scan") as caught:
        extract(saved(pdf(*[""] * 20)), "pdf", out, 10)
    assert caught.value.reason == "no_text"


def locked(password):
    return pdf("Secret", edit=lambda writer: writer.encrypt(password, "o", algorithm="AES-256"))


def test_only_a_password_to_open_stops_extraction(text_of, failure_of):
    assert text_of(locked("")) == "[Page 1]\nSecret\n"
    assert failure_of(locked("user")).reason == "encrypted"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (locked(""), "encrypted"),
        (locked("user"), "encrypted"),
        (pdf("a")[:200], "unparseable"),
        (b"", "unparseable"),
    ],
    ids=["owner", "user", "truncated", "empty"],
)
def test_inspection_refuses_what_a_provider_would(saved, content, reason):
    with pytest.raises(ExtractionError) as caught:
        inspect_pdf(saved(content))
    assert caught.value.reason == reason

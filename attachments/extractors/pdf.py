"""PDF: page text through PDFium, then each page's form values and comments."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pypdfium2 as pdfium
from pypdfium2 import raw

from turnlog.attachments.extractors import limits, marks
from turnlog.attachments.extractors.failures import encrypted

# PDFium joins the halves of a word that a line end split, and leaves this for the hyphen.
_HYPHEN = re.compile("[\ufffe\x02](.?)")
_UNMAPPED = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\uffff]")
_LIGATURES = {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "ﬅ": "st", "ﬆ": "st"}
_WORDLESS = {raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP}
_NO_TEXT = marks.Label("(no text on this page: it is blank, or a scan or pictures only)\n")


def read(path: Path) -> Iterator[str]:
    with closing(_opened(path)) as document, path.open("rb") as file:
        limits.PAGES.check(len(document))
        annotations = None
        for index in range(len(document)):
            yield marks.page(index + 1)
            with closing(document[index]) as page:
                text, annotated = _text(page), _is_annotated(page)
            yield text + "\n" if text else _NO_TEXT
            if annotated:
                # Most files never need the second, slower parser.
                from turnlog.attachments.extractors.pdf_structure import Annotations

                annotations = annotations or Annotations(file)
                yield from annotations.on_page(index)


def _opened(path: Path) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(path)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise encrypted() from error
        raise


def _text(page: pdfium.PdfPage) -> str:
    with closing(page.get_textpage()) as characters:
        text: str = characters.get_text_range()
    text = _HYPHEN.sub(lambda found: found[1] if found[1].islower() else "-" + found[1], text)
    for ligature, letters in _LIGATURES.items():
        text = text.replace(ligature, letters)
    return "\n".join(filter(None, map(str.rstrip, _UNMAPPED.sub("", text).splitlines())))


def _is_annotated(page: pdfium.PdfPage) -> bool:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        if subtype not in _WORDLESS:
            return True
    return False

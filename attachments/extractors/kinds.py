"""The kinds of file, and which extractor reads each."""

from typing import Literal

from msgspec import Struct

Kind = Literal[
    "xlsx", "xls", "ods", "csv", "tsv", "parquet", "pdf", "docx", "pptx", "text",
    "image", "archive", "binary",
]  # fmt: skip


class Extractor(Struct, frozen=True):
    """`module` is a file in this package with a generator `read(path)` of text.

    Raise `version` whenever the same content would give other text. A `marked` extractor yields
    whole lines. The text of a `verbatim` one is the file itself, so it may be of any size.
    """

    module: str
    version: int
    media_type: str
    marked: bool = False
    verbatim: bool = False


_OFFICE = "application/vnd.openxmlformats-officedocument."

EXTRACTORS: dict[Kind, Extractor] = {
    "xlsx": Extractor("xlsx", 1, _OFFICE + "spreadsheetml.sheet", marked=True),
    "xls": Extractor("xls", 1, "application/vnd.ms-excel", marked=True),
    "ods": Extractor("ods", 1, "application/vnd.oasis.opendocument.spreadsheet", marked=True),
    "csv": Extractor("delimited", 1, "text/csv"),
    "tsv": Extractor("delimited", 1, "text/tab-separated-values"),
    "parquet": Extractor("parquet", 1, "application/vnd.apache.parquet"),
    "pdf": Extractor("pdf", 1, "application/pdf", marked=True),
    "docx": Extractor("docx", 1, _OFFICE + "wordprocessingml.document"),
    "pptx": Extractor("pptx", 1, _OFFICE + "presentationml.presentation", marked=True),
    "text": Extractor("text", 1, "text/plain", verbatim=True),
}

MARKED: frozenset[Kind] = frozenset(kind for kind in EXTRACTORS if EXTRACTORS[kind].marked)


def extractor_for(kind: Kind) -> str | None:
    """The name and version that, with the content, determine the text. None if there is none."""
    return f"{kind}/{EXTRACTORS[kind].version}" if kind in EXTRACTORS else None

"""What pypdf knows of a PDF: its pages, its encryption, its form values and comments."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from pypdf import PdfReader
from pypdf.generic import DictionaryObject, NameObject, PdfObject, StreamObject

from turnlog.attachments.extractors.failures import damaged, encrypted
from turnlog.attachments.extractors.marks import Label
from turnlog.attachments.extractors.remarks import remark

_UNREADABLE = Label("(this page has form values or comments that could not be read)\n")


def count_pages(path: Path) -> int:
    with path.open("rb") as file:
        try:
            reader = PdfReader(file)
        except NotImplementedError as error:  # A scheme other than passwords, such as certificates.
            raise encrypted() from error
        if reader.is_encrypted:
            raise encrypted()
        if not reader.pages:
            raise damaged()
        return len(reader.pages)


class Annotations:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    @cached_property
    def _reader(self) -> PdfReader:
        return PdfReader(self._file)

    def on_page(self, index: int) -> list[str]:
        try:
            listed = self._reader.pages[index].annotations or ()
            found = (entry.get_object() for entry in listed)
            lines = [_line(entry) for entry in found if isinstance(entry, DictionaryObject)]
        except (MemoryError, ImportError):
            raise
        except Exception:  # PDFium opens files that pypdf cannot, and their text is still good.
            return [_UNREADABLE]
        return list(dict.fromkeys(lines))  # Each button of a radio group has the group's value.


def _line(annotation: DictionaryObject) -> str:
    subtype = annotation.get("/Subtype")
    if subtype == "/Widget":
        fields = list(_lineage(annotation))
        name = ".".join(_text(field["/T"]) for field in reversed(fields) if "/T" in field)
        label = next((_text(field["/TU"]) for field in fields if "/TU" in field), "")
        value = next((_text(field["/V"]) for field in fields if "/V" in field), "")
        return remark(f"Field {label or name}", value)
    if subtype in ("/Link", "/Popup"):
        return ""
    return remark("Comment", _text(annotation.get("/Contents")), by=_text(annotation.get("/T")))


def _lineage(field: PdfObject) -> Iterator[DictionaryObject]:
    """A field inherits its value, and the start of its name, from its parents."""
    for _ in range(32):
        if not isinstance(field, DictionaryObject):
            return
        yield field
        if "/Parent" not in field:
            return
        field = field["/Parent"]


def _text(value: PdfObject | None) -> str:
    match found := value.get_object() if value is not None else None:
        case NameObject():
            return found.removeprefix("/")
        case str():
            return found.strip()
        case bytes():
            return found.decode(errors="replace")
        case list():
            return ", ".join(map(_text, found))
        case StreamObject():
            data = found.get_data()
            return data.decode("utf-16" if data.startswith(b"\xfe\xff") else "utf-8", "replace")
    return ""

"""What a workbook's stored values mean: its shared strings, its styles and its epoch."""

import re
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

from openpyxl.utils.datetime import from_ISO8601

from turnlog.attachments.extractors import number_formats
from turnlog.attachments.extractors.package import Package
from turnlog.attachments.extractors.records import records, unescaped
from turnlog.attachments.extractors.tables import number, shown

Reader = Callable[[str], str]

PLAIN_TEXT = r'<t(?: xml:space="preserve")?>([^<]*)</t>'

_PLAIN_STRING = re.compile(f"<si>{PLAIN_TEXT}(?:<phoneticPr [^>]*/>)?</si>")
_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")
_BOOLEANS = {"1": "TRUE", "0": "FALSE", "true": "TRUE", "false": "FALSE"}


class Cells:
    def __init__(self, package: Package, workbook: str, *, from_1904: bool) -> None:
        self._numbers = {
            str(style): number_formats.reader(code, from_1904=from_1904)
            for styles in package.roots(workbook, "styles")
            for style, code in enumerate(_format_codes(styles))
        }
        self._strings = list[str]()
        self._unread = _shared_strings(package, workbook)

    def reader(self, stored_as: str, style: str) -> Reader:
        """What turns a value into a cell, for a cell's `t` and `s`. An empty value stays empty."""
        match stored_as:
            case "n":
                return self._numbers.get(style, number)
            case "s":
                return self._shared
            case "b":
                return _boolean
            case "d":
                return _iso_date
        return _decoded

    def _shared(self, index: str) -> str:
        """Strings are read only as far as they are needed, so a first page costs little."""
        try:
            return self._strings[int(index)] if index else ""
        except IndexError:
            for run in self._unread:
                self._strings += run
                if int(index) < len(self._strings):
                    return self._strings[int(index)]
            raise


def rich_text(element: Element) -> str:
    """Without the phonetic guides of Japanese text, which would say it all twice."""
    return "".join(
        (child.text or "") if child.tag == "t" else child.findtext("t", "")
        for child in element
        if child.tag in ("t", "r")
    )


def _shared_strings(package: Package, workbook: str) -> Iterator[list[str]]:
    for part in package.linked(workbook, "sharedStrings"):
        with package.open(part) as file:
            yield from records(file, "si", lambda item: _decoded(rich_text(item)), _plain_strings)


def _plain_strings(xml: str) -> list[str] | None:
    found: list[str] = _PLAIN_STRING.findall(xml)
    if len(found) != xml.count("<si"):
        return None
    if "&" in xml or "\r" in xml or "_x" in xml:
        return [_decoded(unescaped(text)) for text in found]
    return found


def _format_codes(styles: Element) -> Iterator[str]:
    custom = {f.get("numFmtId"): f.get("formatCode") for f in styles.iterfind("numFmts/numFmt")}
    for style in styles.iterfind("cellXfs/xf"):
        format_id = style.get("numFmtId", "0")
        yield custom.get(format_id) or number_formats.built_in(int(format_id))


def _decoded(text: str) -> str:
    """Excel writes control characters as _x000D_, and some writers all of UTF-16."""
    return _ESCAPES.sub(_characters, text) if "_x" in text else text


def _characters(escapes: re.Match[str]) -> str:
    units = escapes[0].replace("_x", "").replace("_", "")
    return bytes.fromhex(units).decode("utf-16-be", "replace")


def _boolean(stored: str) -> str:
    return _BOOLEANS.get(stored, stored)


def _iso_date(stored: str) -> str:
    try:
        return shown(from_ISO8601(stored))
    except ValueError:
        return stored

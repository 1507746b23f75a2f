"""OpenDocument spreadsheets, streamed, since one repeated row may stand for a million."""

import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import chain, repeat
from pathlib import Path
from xml.etree.ElementTree import Element

from turnlog.attachments.extractors import limits, marks
from turnlog.attachments.extractors.failures import encrypted
from turnlog.attachments.extractors.package import attribute, opened
from turnlog.attachments.extractors.remarks import remark
from turnlog.attachments.extractors.tables import Row, number, place, shown, table

_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_SPACES = {"tab": "\t", "line-break": "\n"}
_FLOATING = {"annotation": "Comment", "text-box": "Text box", "custom-shape": "Text box"}
_REFERENCE = re.compile(r'("[^"]*")|\[\$?\.?([^\]]*)\]')

_Stream = Iterator[tuple[Element, list[Element]]]


def read(path: Path) -> Iterator[str]:
    with opened(path) as package:
        if package.root("META-INF/manifest.xml").find(".//encryption-data") is not None:
            raise encrypted()
        stream, hidden = package.stream("content.xml"), set[str | None]()
        for element, ancestors in stream:
            if attribute(element, "table-properties", "display") == "false":
                hidden.add(element.get("name"))
            sheet = next((each for each in (*ancestors, element) if each.tag == "table"), None)
            if sheet is not None:
                yield marks.sheet(sheet.get("name", ""), hidden=sheet.get("style-name") in hidden)
                remarks = list[str]()
                yield from table(_rows(chain([(element, ancestors)], stream), sheet, remarks))
                yield from remarks
        yield from dict.fromkeys(_margins(package.root("styles.xml")))


def _rows(stream: _Stream, sheet: Element, remarks: list[str]) -> Iterator[Row]:
    line = 1
    for element, _ in stream:
        if element is sheet:
            return
        if element.tag in _FLOATING:
            where = f"row {line}" * (element.tag == "annotation")
            remarks.append(remark(_FLOATING[element.tag], _paragraphs(element), on=where))
        elif element.tag == "table-row":
            row, times = _row(element), int(element.get("number-rows-repeated", 1))
            limits.CELLS.check(len(row) * times)
            yield from repeat(row, times if row else 0)
            line += times
            element.clear()


def _row(element: Element) -> Row:
    row, column = list[str](), 0
    for cell in element:
        start, column = column, column + int(cell.get("number-columns-repeated", 1))
        if text := _cell(cell):
            for index in range(start, column):
                place(row, index, text)
    return row


def _cell(cell: Element) -> str:
    match cell.get("value-type") if cell.get("calcext:value-type") != "error" else None:
        case "float" | "percentage" | "currency" if "value" in cell.attrib:
            return number(cell.attrib["value"])
        case "date" if "date-value" in cell.attrib:
            return cell.attrib["date-value"].removesuffix("T00:00:00")
        case "time" if found := _DURATION.fullmatch(cell.get("time-value", "")):
            days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
            return found[1] + shown(timedelta(days, seconds, hours=hours, minutes=minutes))
        case "boolean":
            return cell.get("boolean-value", "").upper()
        case None if cell.find("p") is None and "formula" in cell.attrib:
            formula = cell.attrib["formula"].partition("=")[2]
            return "=" + _REFERENCE.sub(lambda m: m[1] or m[2].replace(":.", ":"), formula)
    return cell.get("string-value") or _paragraphs(cell)


def _margins(styles: Element) -> Iterator[str]:
    """Without the paragraphs that hold fields, as every new file has for its page numbers."""
    for margin in styles.iterfind("master-styles/master-page/*"):
        if margin.get("display") != "false" and margin.tag.startswith(("header", "footer")):
            typed = (p for p in margin.iter("p") if {e.tag for e in p.iter()} <= {"p", "span", "s"})
            yield remark(margin.tag[:6].title(), " ".join(map(_inline, typed)))


def _paragraphs(element: Element) -> str:
    return "\n".join(map(_inline, element.iterfind("p")))


def _inline(element: Element) -> str:
    if element.tag == "s":
        return " " * min(int(element.get("c", 1)), 100)
    inner = "".join(_inline(child) + (child.tail or "") for child in element)
    return _SPACES.get(element.tag) or (element.text or "") + inner

"""Word: the body as it reads with its changes accepted, then notes, comments and margins."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from turnlog.attachments.extractors.docx_styles import Styles
from turnlog.attachments.extractors.drawings import Drawings
from turnlog.attachments.extractors.equations import equation
from turnlog.attachments.extractors.package import Package, attribute, opened
from turnlog.attachments.extractors.remarks import remark
from turnlog.attachments.extractors.tables import place, table

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_WINGDINGS = {0x6F: "☐", 0xA8: "☐", 0x78: "☒", 0xFD: "☒", 0xFE: "☑", 0xFB: "✗", 0xFC: "✓"}
_UNSEEN = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "rt"}
_NOTES = ("footnote", "endnote", "comment")
_RAISED = str.maketrans("0123456789+-\u2212", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")


def read(path: Path) -> Iterator[str]:
    with opened(path) as package:
        main = package.main()
        styles, cited = Styles(package, main), {kind: dict[str, int]() for kind in _NOTES}
        body = _Story(package, main, styles, cited)
        for element, ancestors in package.stream(main):
            # A table is taken a row at a time, as one may be the whole document.
            if ancestors and (ancestors[-1].tag == "body" or _in_table(ancestors)):
                yield body.text(element)
                ancestors[-1].remove(element)
        for kind in _NOTES:
            for part in package.linked(main, f"{kind}s"):
                yield from _Story(package, part, styles, cited).notes(package.root(part), kind)
        for kind in ("header", "footer"):
            texts = (
                _Story(package, part, styles, cited).text(package.root(part))
                for part in package.linked(main, kind)
            )
            yield from (remark(kind.title(), text) for text in dict.fromkeys(texts))


def _in_table(ancestors: list[Element]) -> bool:
    return len(ancestors) == 3 and ancestors[-1].tag == "tbl"


class _Story:
    """The text of one part. `cited` numbers each kind of note in the order it is referred to."""

    def __init__(
        self, package: Package, part: str, styles: Styles, cited: dict[str, dict[str, int]]
    ) -> None:
        self._drawings = Drawings(package, part)
        self._styles = styles
        self._cited = cited

    def text(self, element: Element) -> str:
        match tag := element.tag:
            case "t":
                return element.text or ""
            case "r" if attribute(element, "rPr/vertAlign") == "superscript":
                text = self._within(element)  # Or ten squared would read as 102.
                return text if any(map(str.isalpha, text)) else text.translate(_RAISED)
            case "p":
                return self._paragraph(element)
            case "tr":
                return "".join(table([self._row(element)]))
            case "hyperlink":
                return self._drawings.with_address(self._within(element), element.get("r:id"))
            case "footnoteReference" | "endnoteReference" | "commentReference":
                return f"[{self._note_name(tag.removesuffix('Reference'), element)}]"
            case "AlternateContent":
                return next(filter(None, map(self.text, element)), "")
            case "txbxContent":
                return _apart(remark("Text box", self._within(element)))
            case "docPr":
                return _apart(remark("Image", element.get("descr", "")))
            case "chart" | "relIds":
                return _apart(self._drawings.lines(element))
            case "oMath":
                return equation(element)
            case "checkBox":
                return "☒" if _is_checked(element) else "☐"
            case "ddList":
                entries = [entry.get("val", "") for entry in element.iterfind("listEntry")]
                return "".join(entries[int(attribute(element, "result") or 0) :][:1])
            case "sym":
                return _symbol(element.get("font", ""), element.get("char", ""))
            case "altChunk":
                return _apart(remark("Embedded document", "not extracted"))
            case "textpath":
                return element.get("string", "")
        return "" if tag in _UNSEEN else _CHARACTERS.get(tag) or self._within(element)

    def notes(self, root: Element, kind: str) -> Iterator[str]:
        for note in root.iterfind(kind):
            if note.get("type", "normal") == "normal":
                name = self._note_name(kind, note)
                yield remark(name, self._within(note), by=note.get("author", ""))

    def _within(self, element: Element) -> str:
        return "".join(map(self.text, element))

    def _paragraph(self, paragraph: Element) -> str:
        text = self._within(paragraph).strip()
        if not text and paragraph.find("pPr/rPr/del") is not None:
            return ""
        prefix = self._styles.prefix(paragraph)  # An empty item uses up a number too.
        return text and f"{prefix}{text}\n"

    def _row(self, element: Element) -> list[str]:
        row, column = list[str](), int(attribute(element, "trPr/gridBefore") or 0)
        for cell in _cells(element):
            place(row, column, self._within(cell).strip())
            column += int(attribute(cell, "tcPr/gridSpan") or 1)
        return row

    def _note_name(self, kind: str, note: Element) -> str:
        numbers = self._cited[kind]
        return f"{kind.title()} {numbers.setdefault(note.get('id', ''), len(numbers) + 1)}"


def _cells(element: Element) -> Iterator[Element]:
    """Content controls may wrap a row's cells."""
    for child in element:
        yield from [child] if child.tag == "tc" else _cells(child)


def _is_checked(box: Element) -> bool:
    states = box.findall("checked") or box.findall("default")
    return any(state.get("val", "1") in ("1", "true", "on") for state in states)


def _apart(lines: str) -> str:
    return lines and "\n" + lines


def _symbol(font: str, code: str) -> str:
    """Insert Symbol stores a code in a font. Dropping it would turn 5 micrograms into 5 g."""
    from pypdf._codecs import charset_encoding

    number = int(code, 16)
    if font == "Symbol":
        return charset_encoding["/Symbol"][number & 0xFF]
    if font == "Wingdings":
        return _WINGDINGS.get(number & 0xFF, "\ufffd")
    return chr(number) if number < 0xD800 else "\ufffd"

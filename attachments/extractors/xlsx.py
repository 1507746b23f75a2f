"""Excel workbooks: every sheet's cells, then what is printed on it or floats over it."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from xml.etree.ElementTree import Element

from turnlog.attachments.extractors import marks
from turnlog.attachments.extractors.drawings import Drawings
from turnlog.attachments.extractors.package import Package, attribute, localised, opened
from turnlog.attachments.extractors.records import records
from turnlog.attachments.extractors.remarks import remark
from turnlog.attachments.extractors.tables import table
from turnlog.attachments.extractors.xlsx_cells import Cells, rich_text
from turnlog.attachments.extractors.xlsx_rows import Rows

# Fonts, sizes, colours, sections, and fields such as the page number.
_PRINT_CODE = re.compile(r'&("[^"]*"|\d+|K[0-9A-Fa-f+-]{6}|.)')
_PRINTED = {"&": "&", "L": " ", "C": " ", "R": " ", "P": "#", "N": "#"}


def read(path: Path) -> Iterator[str]:
    with opened(path) as package:
        main = package.main()
        workbook, links = package.root(main), package.links(main)
        from_1904 = attribute(workbook, "workbookPr", "date1904") in ("1", "true")
        cells = Cells(package, main, from_1904=from_1904)
        for sheet in workbook.iterfind("sheets/sheet"):
            hidden = sheet.get("state", "visible") != "visible"
            yield marks.sheet(sheet.get("name", ""), hidden=hidden)
            if link := links.get(sheet.get("r:id", "")):
                yield from _sheet(package, link.target, Rows(cells))


def _sheet(package: Package, part: str, rows: Rows) -> Iterator[str]:
    roots = list[Element]()
    with package.open(part) as file:
        runs = records(file, "row", rows.parsed, rows.layout.rows, roots.append)
        yield from table(chain.from_iterable(runs))
    yield from dict.fromkeys(_margins(roots[0]))
    yield from _comments(package, part)
    for drawing in package.linked(part, "drawing"):
        shapes = Drawings(package, drawing, chart_data=False)
        yield remark("Drawings", shapes.lines(package.root(drawing)))


def _margins(sheet: Element) -> Iterator[str]:
    for margin in map(localised, sheet.iterfind("{*}headerFooter/*")):
        text = _PRINT_CODE.sub(lambda code: _PRINTED.get(code[1], ""), margin.text or "")
        yield remark("Header" if margin.tag.endswith("Header") else "Footer", text)


def _comments(package: Package, part: str) -> Iterator[str]:
    """Excel copies each thread into an old-style comment too, under a long notice."""
    threads = [c for root in package.roots(part, "threadedComment") for c in root]
    for comment in threads:
        yield remark("Comment", comment.findtext("text", ""), on=comment.get("ref", ""))
    threaded = {comment.get("ref") for comment in threads}
    for root in package.roots(part, "comments"):
        for comment in root.iter("comment"):
            if (cell := comment.get("ref", "")) not in threaded:
                yield remark("Comment", "".join(map(rich_text, comment.iter("text"))), on=cell)

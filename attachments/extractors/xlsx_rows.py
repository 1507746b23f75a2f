"""The rows of a worksheet.

A long sheet repeats a few forms of cell in each column. The forms that the parser has met are
compiled into one pattern, which takes a row's values in a single match. A run of rows that holds
anything else goes to the parser, and so teaches the pattern more.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import repeat
from xml.etree.ElementTree import Element

from openpyxl.formula.translate import Translator
from openpyxl.utils.cell import column_index_from_string, get_column_letter

from turnlog.attachments.extractors.records import unescaped
from turnlog.attachments.extractors.tables import Row, place
from turnlog.attachments.extractors.xlsx_cells import PLAIN_TEXT, Cells, Reader, rich_text

# A formula with no value after it does not match, and is left to the parser.
_VALUE = r"(?:<f(?: [^>]*)?(?:/>|>[^<]*</f>)|)<v>([^<]+)</v>"
_BLANK = r'(?: s="\d+"|)(?: t="\w+"|) ?(?:/>|></c>)'
_MOST_FORMS = 2000
_MOST_PATTERNS = 40
_HEADING_ROWS = 10

Form = tuple[tuple[str, str], ...]
"""A cell's attributes after its reference, in the file's order."""


class Rows:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._formulas = dict[str, tuple[str, str]]()
        self._parsed = 0
        self._forms = defaultdict[int, dict[Form, Reader]](dict)
        self._known = 0
        self._compiled = list[int]()
        self._pattern: re.Pattern[str] | None = None
        self._groups = list[list[Reader]]()

    def parsed(self, element: Element) -> Row:
        row, column = list[str](), -1
        self._parsed += 1
        for cell in element.iterfind("c"):
            letters = cell.get("r", "").rstrip("0123456789").replace("$", "")
            column = column_index_from_string(letters) - 1 if letters else column + 1
            inline = cell.find("is")
            stored = cell.findtext("v", "") if inline is None else rich_text(inline)
            formula = self._formula(cell, wanted=not stored)
            read = self._cells.reader(cell.get("t", "n"), cell.get("s", "0"))
            if text := read(stored) or formula:
                place(row, column, text)
            if self._parsed > _HEADING_ROWS and letters:
                self._learn(column, cell, read if stored else None)
        return row

    def matched(self, xml: str) -> list[Row] | None:
        """What `parsed` would give for these rows, or None if any is of an unknown form."""
        if self._known not in self._compiled and self._known <= _MOST_FORMS:
            self._compile()
        # The parser must see the first cell of a shared formula, as later ones may need its text.
        if self._pattern is None or ("ref=" in xml and "si=" in xml):
            return None
        found = self._pattern.findall(xml)
        if len(found) != xml.count("</row>"):
            return None
        values: Iterator[Iterable[str]] = zip(*found, strict=True)
        next(values)
        if "&" in xml or "\r" in xml:
            values = (map(unescaped, group) for group in values)
        columns = [_column(readers, values, len(found)) for readers in self._groups]
        return list(zip(*columns, strict=True))

    def _learn(self, column: int, cell: Element, read: Reader | None) -> None:
        self._known += column not in self._forms
        forms, form = self._forms[column], tuple(cell.items()[1:])
        if read and form not in forms:
            forms[form] = read
            self._known += 1

    def _compile(self) -> None:
        if len(self._compiled) == _MOST_PATTERNS or not any(self._forms.values()):
            return
        self._compiled.append(self._known)
        cells = "".join(_cell_pattern(*column) for column in sorted(self._forms.items()))
        # The empty group makes every match a tuple, even of a single column.
        self._pattern = re.compile(f"<row[^>]*+(?<!/)>(){cells}</row>")
        width = max(column for column, forms in self._forms.items() if forms) + 1
        self._groups = [list(self._forms.get(column, {}).values()) for column in range(width)]

    def _formula(self, cell: Element, *, wanted: bool) -> str:
        """Its text, for a cell that has never been calculated."""
        if (formula := cell.find("f")) is None:
            return ""
        text, shared, here = formula.text, formula.get("si", ""), cell.get("r", "")
        if text and shared:
            self._formulas[shared] = text, here
        # An empty string is a result like any other.
        if not wanted or (cell.get("t") == "str" and cell.find("v") is not None):
            return ""
        if not text and shared in self._formulas and here:
            text, origin = self._formulas[shared]
            return str(Translator(f"={text}", origin).translate_formula(here))
        return "=" + text.removeprefix("=") if text else ""


def _cell_pattern(column: int, forms: Iterable[Form]) -> str:
    choices = [
        re.escape("".join(f' {name}="{value}"' for name, value in form))
        + (f"><is>{PLAIN_TEXT}</is></c>" if ("t", "inlineStr") in form else f">{_VALUE}</c>")
        for form in forms
    ]
    return f'(?:<c r="{get_column_letter(column + 1)}[0-9]+"(?:{"|".join([*choices, _BLANK])})|)'


def _column(readers: list[Reader], values: Iterator[Iterable[str]], height: int) -> Iterable[str]:
    """In each row at most one of a column's forms has a value, so adding them picks it."""
    cells: Iterable[str] = repeat("", height)
    for index, read in enumerate(readers):
        more = map(read, next(values))
        cells = map(operator.add, cells, more) if index else more
    return cells

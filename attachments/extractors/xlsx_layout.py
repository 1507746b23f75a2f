"""The quick way through a long worksheet.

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

from openpyxl.utils.cell import get_column_letter

from turnlog.attachments.extractors.records import unescaped
from turnlog.attachments.extractors.tables import Row
from turnlog.attachments.extractors.xlsx_cells import PLAIN_TEXT, Reader

# A formula with no value after it does not match, and is left to the parser.
_STORED = r">(?:<f(?: [^>]*)?(?:/>|>[^<]*</f>)|)<v>([^<]+)</v></c>"
_INLINE = f"><is>{PLAIN_TEXT}</is></c>"
_BLANK = r'(?: s="\d+"|)(?: t="\w+"|) ?(?:/>|></c>)'
_MOST_FORMS = 2000
_CELLS_TO_A_FORM = 50  # Parsing so many takes about as long as compiling one form.

# For each reader and pattern of content, the attributes that follow such a cell's reference.
_Forms = dict[tuple[Reader, str], set[str]]


class Layout:
    def __init__(self) -> None:
        self._columns = defaultdict[int, _Forms](dict)
        self._forms = self._compiled_forms = self._cells = 0
        self._pattern: re.Pattern[str] | None = None
        self._readers = list[list[Reader]]()

    def learn(self, column: int, cell: Element, read: Reader | None) -> None:
        """`read` is None for a cell with no value."""
        if self._forms == _MOST_FORMS:
            return
        self._cells += 1
        if read is None:
            self._forms += column not in self._columns
            self._columns.setdefault(column, {})
            return
        content = _INLINE if cell.get("t") == "inlineStr" else _STORED
        known = self._columns[column].setdefault((read, content), set())
        form = "".join(f' {name}="{value}"' for name, value in cell.items() if name != "r")
        self._forms += form not in known
        known.add(form)

    def rows(self, xml: str) -> list[Row] | None:
        """What the parser would give for these rows, or None if any is of an unknown form."""
        if self._compiled_forms < self._forms <= self._cells / _CELLS_TO_A_FORM:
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
        columns = [_column(readers, values, len(found)) for readers in self._readers]
        return list(zip(*columns, strict=True))

    def _compile(self) -> None:
        self._compiled_forms, self._cells = self._forms, 0
        if filled := [column for column, forms in self._columns.items() if forms]:
            cells = "".join(_cell_pattern(*column) for column in sorted(self._columns.items()))
            # The empty group makes every match a tuple, even of a single column.
            self._pattern = re.compile(f"<row[^>]*(?<!/)>(){cells}</row>")
            self._readers = [
                [read for read, _ in self._columns.get(column, {})]
                for column in range(max(filled) + 1)
            ]


def _cell_pattern(column: int, forms: _Forms) -> str:
    choices = [
        f"(?:{'|'.join(map(re.escape, attributes))}){content}"
        for (_, content), attributes in forms.items()
    ]
    return f'(?:<c r="{get_column_letter(column + 1)}[0-9]+"(?:{"|".join([*choices, _BLANK])})|)'


def _column(readers: list[Reader], values: Iterator[Iterable[str]], height: int) -> Iterable[str]:
    """In each row at most one of a column's forms has a value, so adding them picks it."""
    cells: Iterable[str] = repeat("", height)
    for index, read in enumerate(readers):
        more = map(read, next(values))
        cells = map(operator.add, cells, more) if index else more
    return cells

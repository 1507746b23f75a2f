"""The rows of a worksheet, from their elements."""

from xml.etree.ElementTree import Element

from openpyxl.formula.translate import Translator
from openpyxl.utils.cell import column_index_from_string

from turnlog.attachments.extractors.tables import Row, place
from turnlog.attachments.extractors.xlsx_cells import Cells, rich_text
from turnlog.attachments.extractors.xlsx_layout import Layout

_HEADING_ROWS = 10  # Their forms seldom come again, and each would slow every later row.


class Rows:
    def __init__(self, cells: Cells) -> None:
        self.layout = Layout()
        self._cells = cells
        self._formulas = dict[str, tuple[str, str]]()
        self._count = 0

    def parsed(self, element: Element) -> Row:
        row, column = list[str](), -1
        self._count += 1
        for cell in element.iterfind("c"):
            letters = cell.get("r", "").rstrip("0123456789").replace("$", "")
            column = column_index_from_string(letters) - 1 if letters else column + 1
            inline = cell.find("is")
            stored = cell.findtext("v", "") if inline is None else rich_text(inline)
            formula = self._formula(cell, wanted=not stored)
            read = self._cells.reader(cell.get("t", "n"), cell.get("s", "0"))
            if text := read(stored) or formula:
                place(row, column, text)
            if self._count > _HEADING_ROWS and letters:
                self.layout.learn(column, cell, read if stored else None)
        return row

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

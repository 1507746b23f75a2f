"""Excel 97-2003 workbooks, through calamine."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from python_calamine import CalamineWorkbook, CellError, PasswordError, SheetVisibleEnum

from turnlog.attachments.extractors import marks
from turnlog.attachments.extractors.failures import encrypted
from turnlog.attachments.extractors.tables import shown, table


def read(path: Path) -> Iterator[str]:
    with _opened(path) as workbook:
        for index, sheet in enumerate(workbook.sheets_metadata):
            yield marks.sheet(sheet.name, hidden=sheet.visible != SheetVisibleEnum.Visible)
            rows = workbook.get_sheet_by_index(index).to_python(False, preserve_errors=True)
            yield from table([_cell(value) for value in row] for row in rows)


def _opened(path: Path) -> CalamineWorkbook:
    """Only under the right extension does calamine say why it cannot open a file."""
    with TemporaryDirectory() as folder:
        link = Path(folder, "workbook.xls")
        link.symlink_to(path)
        try:
            return CalamineWorkbook.from_path(link)
        except PasswordError as error:
            raise encrypted() from error


def _cell(value: object) -> str:
    return value.value if isinstance(value, CellError) else shown(value)

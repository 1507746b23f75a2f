"""How every table is written: a line for each row that has content, and tabs between cells."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta

from turnlog.attachments.extractors import limits

Row = Sequence[str]

_PIECE_CHARACTERS = 2**15


def table(rows: Iterable[Row]) -> Iterator[str]:
    lines, size, cells = list[str](), 0, 0
    for row in rows:
        cells += len(row)
        line = "\t".join(row)
        size += len(line) + 1
        if line and not line.isspace():
            if "\n" in line or "\r" in line or line.count("\t") >= len(row):
                line = "\t".join(map(_quoted, row))
            lines.append(line.rstrip("\t"))
        if size > _PIECE_CHARACTERS:
            limits.CELLS.check(cells)
            yield "\n".join([*lines, ""])
            lines, size = [], 0
    limits.CELLS.check(cells)
    yield "\n".join([*lines, ""])


def shown(value: object) -> str:
    """A typed value as a cell. Dates are ISO 8601, and a duration is hours:minutes:seconds."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "TRUE" if value else "FALSE"
        case float():
            # A spreadsheet shows 15 digits. The rest is the noise of binary fractions.
            return f"{value:.0f}" if value.is_integer() and abs(value) < 1e18 else f"{value:.15g}"
        case datetime() if value.time() == time() and not value.tzinfo:
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(abs(value).total_seconds(), 60)
            clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
            return "-" * (value.days < 0) + clock.removesuffix(".000")
    return str(value)


def number(stored: str) -> str:
    """A number that a file holds as text. Nearly all are short, and stay as they are."""
    if len(stored) <= 16 or "." not in stored:
        return stored
    try:
        return shown(float(stored))
    except ValueError:
        return stored


def place(row: list[str], column: int, cell: str) -> None:
    """Put a cell at its column, counted from 0, padding the row to reach it."""
    limits.COLUMNS.check(column + 1)
    row += [""] * (column + 1 - len(row))
    row[column] = cell


def _quoted(cell: str) -> str:
    """A cell that holds a tab or a line break is quoted, as in a CSV file."""
    cell = cell.replace("\r\n", "\n").replace("\r", "\n").strip("\t\n")
    return '"' + cell.replace('"', '""') + '"' if "\t" in cell or "\n" in cell else cell

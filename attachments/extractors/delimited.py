"""CSV and TSV, whatever the separator. Cells are kept as typed: 1,5 and 01/02/2024 stay so."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from msgspec import Struct

from turnlog.attachments.extractors import text
from turnlog.attachments.extractors.tables import table

_SEPARATORS = "\t;|,"  # A tie goes to the first, as the least likely to be part of a value.
_ONE_COLUMN = "\x1f"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_DECIMAL = re.compile(r"[^\w,]*\d[\d. \xa0]*(,\d+)*[^\w,]*")
_SAMPLE_ROWS = 200


class Dialect(Struct, frozen=True):
    """`regular` is whether the sample is plainly a table, with no name to say so."""

    separator: str
    regular: bool = False


def read(path: Path) -> Iterator[str]:
    csv.field_size_limit(2**31 - 1)
    pieces = text.read(path)
    sample = "".join(islice(pieces, 2))  # The first may be only the lines before an accent.
    separator = dialect(sample).separator
    if declared := _DECLARATION.match(sample):
        sample = sample[declared.end() :]
    lines = _lines(chain([sample], pieces))
    if separator == "\t" and not _quotes_cells(sample):
        yield from table(line.removesuffix("\n").split("\t") for line in lines)
    else:
        yield from table(_rows(lines, separator))


def _quotes_cells(sample: str) -> bool:
    """Spreadsheets quote cells in a tsv. Most other programs do not, and a quote is just text."""
    try:
        deque(csv.reader(io.StringIO(sample), delimiter="\t", strict=True), maxlen=0)
    except csv.Error as error:
        return "end of data" in str(error)  # The sample may stop inside a cell.
    return True


def dialect(sample: str) -> Dialect:
    """The separator is the one that gives the most rows the same number of cells."""
    if declared := _DECLARATION.match(sample):
        return Dialect(declared[1], regular=True)
    best, best_score = Dialect(_ONE_COLUMN), (0.0, False)
    for separator in filter(sample.__contains__, _SEPARATORS):
        rows = _sampled(sample, separator)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            continue
        width, count = max(widths.items(), key=lambda item: item[::-1])
        headed = len(rows[0]) > 1
        if not headed and (widths.total() * 3 < len(rows) or _is_numbers(rows[1:], separator)):
            continue
        # A quote left inside a cell suggests that the row was cut in the wrong places.
        tidy = not any(cell.endswith('"') for row in rows for cell in row)
        if (score := (count / len(rows), tidy)) > best_score:
            regular = count >= max(3 if width == 2 else 2, len(rows) * 0.8)
            best, best_score = Dialect(separator, regular), score
    return best


def _sampled(sample: str, separator: str) -> list[list[str]]:
    rows = list[list[str]]()
    with suppress(csv.Error):  # One cell fills the sample.
        lines = io.StringIO(sample, newline=None)
        rows.extend(islice(filter(any, _rows(lines, separator)), _SAMPLE_ROWS))
    return rows


def _is_numbers(rows: list[list[str]], separator: str) -> bool:
    """Under a heading of one cell, 1,5 is a number and not two."""
    return separator == "," and all(_DECIMAL.fullmatch(",".join(row)) for row in rows)


def _rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")


def _lines(pieces: Iterable[str]) -> Iterator[str]:
    begun = list[str]()
    for piece in pieces:
        whole, end, rest = piece.rpartition("\n")
        if end:
            yield from io.StringIO("".join([*begun, whole, end]))
            begun = []
        begun.append(rest)
    yield "".join(begun)

"""A spreadsheet stores a date as a number. Only the cell's format tells the two apart."""

from collections.abc import Callable
from functools import cache, lru_cache

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from turnlog.attachments.extractors.tables import number, shown

# The built-in dates and times of East Asian and Thai editions, which openpyxl does not list.
_LOCAL_DATES = {*range(27, 37), *range(50, 59), *range(71, 82)}


def built_in(format_id: int) -> str:
    return "yyyy-mm-dd" if format_id in _LOCAL_DATES else BUILTIN_FORMATS.get(format_id, "General")


def reader(code: str, *, from_1904: bool) -> Callable[[str], str]:
    """What turns a stored number of this format into a cell."""
    return _dates(from_1904, is_timedelta_format(code)) if is_date_format(code) else number


@cache
def _dates(from_1904: bool, elapsed: bool) -> Callable[[str], str]:
    epoch = MAC_EPOCH if from_1904 else WINDOWS_EPOCH

    @lru_cache(2**14)
    def date(stored: str) -> str:
        try:
            return shown(from_excel(float(stored), epoch, elapsed))
        except (OverflowError, ValueError):
            return number(stored)

    return date

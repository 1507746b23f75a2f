"""The lines that start a page, a sheet or a slide, and how content is kept from forging one."""

import re

MARK = re.compile(r"\[(Page \d+|Slide \d+|Sheet: .*)\]")

_LOOKALIKE = re.compile(rf"\n(?={MARK.pattern}$)", re.MULTILINE)
# With these gone, lines are the same whichever way a reader splits them.
_BREAKS = "\r\v\f\x85\u2028\u2029"
_NOISE = "\0\x1c\x1d\x1e"


class Label(str):
    """Whole lines that are our words. A file that gives nothing else has no text."""


def page(number: int) -> Label:
    return Label(f"[Page {number}]\n")


def slide(number: int, *, hidden: bool) -> Label:
    return Label(f"[Slide {number}]\n" + "(hidden slide)\n" * hidden)


def sheet(name: str, *, hidden: bool) -> Label:
    name = " ".join(_plain(name).split())
    return Label(f"[Sheet: {name}]\n" + "(hidden sheet)\n" * hidden)


def defused(lines: str) -> str:
    """Content, with a backslash before any line that would read as a mark."""
    return _LOOKALIKE.sub(r"\n\\", "\n" + _plain(lines))[1:]


def _plain(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    for character in _BREAKS + _NOISE:
        if character in text:
            text = text.replace(character, "\n" if character in _BREAKS else "")
    return text

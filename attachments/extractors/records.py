"""Stream the repeating elements of a large XML part, parsing only those that need it.

Building elements costs several times what inflating and matching them does. So a reader may offer
a shortcut for a run of whole records, and the parser sees the part without the runs it took.
"""

import re
from collections.abc import Callable, Iterator
from typing import IO, TypeVar
from xml.etree.ElementTree import Element, XMLPullParser, fromstring

from turnlog.attachments.extractors.package import localised

T = TypeVar("T")

RUN_BYTES = 2**16

_REFERENCE = re.compile(r"&[^;]*;")
_NAMED = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'"}


def records(
    file: IO[bytes],
    tag: str,
    parsed: Callable[[Element], T],
    shortcut: Callable[[str], list[T] | None],
    other: Callable[[Element], None] = lambda _: None,
) -> Iterator[list[T]]:
    """What `parsed` gives for each `tag`, in runs.

    `shortcut` gives the same for the XML of a run, or None if it cannot. `other` is given the
    root at the end, with all but the records in it.
    """
    parser: XMLPullParser[Element] = XMLPullParser(("end",))
    closing, suffix = f"</{tag}>".encode(), "}" + tag
    between, plain, rest, last = False, True, b"", Element("")
    while data := rest + file.read(RUN_BYTES):
        before, closed, after = data.rpartition(closing)
        run, rest = (before + closed, after) if closed else (data, b"")
        # In a comment or a CDATA section, what looks like a record is none.
        plain = plain and not (b"!" in run and b"<!" in run)
        if between and closed and plain and (taken := shortcut(run.decode())) is not None:
            yield taken
            continue
        parser.feed(run)
        found = []
        for *_, element in parser.read_events():
            assert isinstance(element, Element)
            if (last := element).tag.endswith(suffix):
                found.append(parsed(localised(element)))
                element.clear()
        between = bool(closed and found)
        yield found
    parser.close()
    other(last)


def unescaped(text: str) -> str:
    """Character data as a parser would give it."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _REFERENCE.sub(_character, text) if "&" in text else text


def _character(reference: re.Match[str]) -> str:
    return _NAMED.get(reference[0]) or fromstring(f"<t>{reference[0]}</t>").text or ""

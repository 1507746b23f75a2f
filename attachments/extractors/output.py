"""Turn what an extractor yields into the text file, and stop it when there is enough."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

from turnlog.attachments.extractors import limits
from turnlog.attachments.extractors.failures import ExtractionError
from turnlog.attachments.extractors.kinds import Extractor
from turnlog.attachments.extractors.marks import Label, defused


def write(pieces: Iterable[str], extractor: Extractor, out: BinaryIO, limit: int | None) -> bool:
    size = 0
    for piece in _if_any_text(pieces):
        if extractor.marked and not isinstance(piece, Label):
            piece = defused(piece)
        data = piece.encode(errors="replace")
        if limit is not None and size + len(data) > limit:
            out.write(data[: _boundary(data, limit - size + 1)])
            return False
        size += out.write(data)
        if not extractor.verbatim:
            limits.TEXT.check(size / limits.MIB)
    return True


def _if_any_text(pieces: Iterable[str]) -> Iterator[str]:
    """Labels wait for the first content, so that a long scan is never taken for long text."""
    held, rest = list[str](), iter(pieces)
    for piece in rest:
        held.append(piece)
        if piece.strip() and not isinstance(piece, Label):
            yield from held
            yield from rest
            return
    raise ExtractionError("no_text", "it has no text: it is blank, or a scan or pictures only")


def _boundary(data: bytes, at: int) -> int:
    while at < len(data) and data[at] & 0xC0 == 0x80:
        at += 1
    return at

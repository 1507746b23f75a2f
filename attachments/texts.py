"""The text of any file on disk, for callers that have no session to log it in."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from turnlog.attachments import extractors
from turnlog.attachments.extractors import ExtractionError, Kind


class Text(Struct, frozen=True):
    """A file's text, in UTF-8 at `path`. Unless it is `complete`, the file has more."""

    kind: Kind
    path: Path
    complete: bool
    id: str | None = None
    """Given where the text is an object."""


def kind_with_text(path: Path, name: str) -> Kind:
    found = extractors.identify(path, name)
    if extractors.extractor_for(found.kind) is None:
        raise ExtractionError("no_text", f"no text can be taken from its type, {found.media_type}")
    return found.kind


@contextmanager
def extracted(path: Path, limit: int | None = None) -> Iterator[Text]:
    """All of the text, or at least `limit` bytes of it, in a file that is gone afterwards."""
    kind = kind_with_text(path, path.name)
    with tempfile.NamedTemporaryFile(prefix="turnlog-") as file:
        out = Path(file.name)
        yield Text(kind, out, extractors.extract(path, kind, out, limit))

"""Plain text in any usual encoding, streamed, with line ends as LF."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

SAMPLE_BYTES = 2**17

_EVIDENCE = re.compile(rb"[\0\x80-\xff]|\x1b(?!\[)")


def read(path: Path) -> Iterator[str]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for piece in _decoded(path):
        yield newlines.decode(piece)
    yield newlines.decode("", final=True)


def sniff(sample: bytes) -> tuple[str | None, str]:
    """The encoding, which is None for what is not text, and the media type."""
    import chardet

    found = chardet.detect(
        _uncoloured(sample),
        max_bytes=2 * SAMPLE_BYTES,
        compat_names=False,
        prefer_superset=True,
        # With DOS and old Mac code pages in the running, a few accents often lose to one of them.
        encoding_era=chardet.EncodingEra.MODERN_WEB,
    )
    return found["encoding"], found["mime_type"] or "application/octet-stream"


def _decoded(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        chunks = iter(partial(file.read, SAMPLE_BYTES), b"")
        # The sample starts where the evidence does, which in a long export may be far down.
        for chunk in chunks:
            if not chunk.isascii() or b"\0" in chunk or b"\x1b" in _uncoloured(chunk):
                break
            yield chunk.decode()
        else:
            return
        evidence = _EVIDENCE.search(chunk)
        line = chunk.rfind(b"\n", 0, evidence.start() if evidence else 0) + 1
        yield chunk[:line].decode()
        sample = chunk[line:] + next(chunks, b"")
        encoding = sniff(sample)[0] or "utf-8"  # A run of NULs in a log costs it nothing else.
        yield from codecs.iterdecode(chain([sample], chunks), encoding, "replace")


def _uncoloured(sample: bytes) -> bytes:
    """With its colour codes, a terminal's log would be taken for binary."""
    return sample.replace(b"\x1b[", b"")

"""Indexing and searching pages of 3,000 characters, and how both grow."""

import hashlib
import re
from functools import partial

from benchmarks.harness import Row, duration, medians, scratch, timed
from benchmarks.texts import messages
from turnlog.attachments.search import SearchIndex

MARK = re.compile(r"\[(Page \d+)\]")
QUESTIONS = [
    "How is an exception re-raised in a finally clause?",
    "What is the default timeout of a socket?",
    "garbage collection of reference cycles",
    "Which function returns the name of the file?",
    "metaclass",
]


def measure(pages: int, files: int = 1) -> tuple[float, float]:
    """Seconds to index the pages, and to answer one question."""
    thirds = iter(messages(3 * pages))
    with scratch() as folder:
        index, texts = SearchIndex(folder / "index"), {}
        for file in range(files):
            numbers = range(1, pages // files + 1)
            text = "".join(
                f"[Page {n}]\n{next(thirds)}{next(thirds)}{next(thirds)}\n" for n in numbers
            ).encode()
            texts[f"sha256:{hashlib.sha256(text).hexdigest()}"] = path = folder / str(file)
            path.write_bytes(text)
        indexing = timed(lambda: [index.add(*text, MARK) for text in texts.items()])
        asks = [partial(timed, partial(index.search, list(texts), q, 8)) for q in QUESTIONS]
        return indexing, sum(medians(3, *asks)) / len(asks)


def run():
    measured = zip(measure(1000), measure(10_000), measure(1000, files=200), strict=True)
    for verb, (small, large, scattered) in zip(("Index", "Search"), measured, strict=True):
        yield Row(f"{verb} 1,000 pages", duration(small))
        growth = f"{large / small:.1f}"
        yield Row(f"{verb} 10,000 pages, against 1,000", duration(large), duration(small), growth)
        yield Row(f"{verb} 1,000 pages in 200 files", duration(scattered))

"""Text of a large workbook and of the corpus's PDFs against MarkItDown, and stopping at a limit.

Each reader runs in a fresh process, which reads a small file first so that imports are not timed.
MARKITDOWN_PYTHON names an interpreter that has MarkItDown, if this one does not.
"""

import json
import os
import random
import subprocess
import sys
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import pypdfium2
import xlsxwriter

from benchmarks.harness import Row, faster, medians, megabytes, scratch, timed, within
from turnlog.attachments.extractors import extract

ROOT = Path(__file__).parent.parent
CORPUS = ROOT.parent / "shared" / "corpus"
BUDGET = 400_000

OURS = """
import tempfile
from turnlog.attachments.extractors import extract, identify
def convert(path):
    with tempfile.NamedTemporaryFile() as out:
        extract(path, identify(path, path.name).kind, Path(out.name))
"""
THEIRS = """
from markitdown import MarkItDown
convert = MarkItDown().convert
"""
# Memory is the sum of the peaks of the process and its children. It is read from Linux's /proc.
MEASURE = """
import re, sys, time
from pathlib import Path
{reader}
small, *paths = map(Path, sys.argv[1:])
convert(small)
start = time.perf_counter()
for path in paths:
    convert(path)
seconds = time.perf_counter() - start
children = [p for f in Path("/proc/self/task").glob("*/children") for p in f.read_text().split()]
states = [Path("/proc", process, "status").read_text() for process in ["self", *children]]
print(seconds, sum(int(re.search(r"VmHWM:\\s*(\\d+)", state)[1]) for state in states) * 1024)
"""


def against_markitdown(*paths: Path) -> list[list[float]]:
    """Seconds and bytes of memory: ours, then theirs."""
    peer = os.environ.get("MARKITDOWN_PYTHON", sys.executable)
    commands = (
        [python, "-c", MEASURE.format(reader=reader), *paths]
        for python, reader in ((sys.executable, OURS), (peer, THEIRS))
    )
    return [list(map(float, subprocess.check_output(command).split())) for command in commands]


def orders(count: int):
    chance = random.Random(0)
    for number in range(count):
        yield [
            number,
            f"ORD-{chance.getrandbits(32):08x}",
            date(2020, 1, 1) + timedelta(chance.randrange(2000)),
            f"Customer {chance.randrange(5000)}",
            chance.choice(["North", "South", "East", "West"]),
            chance.choice(["Nuts & bolts", "Tools", "Paint", "Timber"]),
            chance.randrange(100),
            round(chance.uniform(1, 999), 2),
            chance.random(),
            chance.random() < 0.5,
        ]


def workbook(path: Path, rows: int) -> Path:
    """With shared strings, as Excel writes them."""
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(orders(rows)):
            sheet.write_row(number, 0, row)
    return path


def delimited(path: Path, rows: int) -> Path:
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in orders(rows)))
    return path


def repeated(path: Path, source: Path, times: int) -> Path:
    whole, part = pypdfium2.PdfDocument.new(), pypdfium2.PdfDocument(source)
    for _ in range(times):
        whole.import_pages(part)
    whole.save(path)
    return path


def stopping(what: str, kind: str, small: Path, large: Path) -> Row:
    def stop(path: Path) -> None:
        (out := path.with_suffix(".out")).write_bytes(b"")
        assert not extract(path, kind, out, BUDGET)

    seconds = medians(5, *(partial(timed, partial(stop, path)) for path in (large, small)))
    return within(f"Finding {what} too long, against a tenth of it", *seconds, 1.5)


def run():
    with scratch() as folder:
        small, large = (workbook(folder / f"{rows}.xlsx", rows) for rows in (10_000, 100_000))
        ours, theirs = against_markitdown(workbook(folder / "first.xlsx", 10), large)
        yield faster("Text of a workbook of 100,000 rows by 10 columns", ours[0], theirs[0], 10)
        yield within("Memory for it, with the worker's", ours[1], theirs[1], 0.2, megabytes)
        yield stopping("a workbook of 100,000 rows", "xlsx", small, large)
        small, large = (delimited(folder / f"{rows}.csv", rows) for rows in (50_000, 500_000))
        yield stopping("a CSV file of 500,000 rows", "csv", small, large)

        if not CORPUS.is_dir():
            yield Row("Text of the corpus's PDFs", "skipped: there is no ../shared/corpus")
            return
        entries = json.loads((CORPUS / "manifest.json").read_text())
        pdfs = [CORPUS / e["file"] for e in entries if (e["kind"], e["outcome"]) == ("pdf", "text")]
        pdfs.sort(key=lambda path: path.stat().st_size)
        ours, theirs = against_markitdown(pdfs[0], *pdfs)
        yield faster("Text of the corpus's PDFs", ours[0], theirs[0], 5)
        small, large = (repeated(folder / f"{n}.pdf", pdfs[-1], n) for n in (4, 40))
        yield stopping(f"a PDF of {len(pypdfium2.PdfDocument(large)):,} pages", "pdf", small, large)

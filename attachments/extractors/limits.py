"""How much one file may cost. docs/extraction.md has the same table."""

from msgspec import Struct

from turnlog.attachments.extractors.failures import ExtractionError


class Limit(Struct, frozen=True):
    most: int
    unit: str

    def check(self, amount: float) -> None:
        if amount > self.most:
            raise self.passed()

    def passed(self) -> ExtractionError:
        return ExtractionError("too_large", f"it is over the limit of {self.most:,} {self.unit}")


MIB = 2**20

EXPANDED = Limit(4096, "MiB of expanded content")
EXPANSION = Limit(500, "times its own size when expanded")
EXPANSION_FROM = 64 * MIB  # Below this, any ratio is harmless.
CELLS = Limit(100_000_000, "cells in one table")
COLUMNS = Limit(20_000, "columns in one sheet")
PAGES = Limit(50_000, "pages or slides")
TEXT = Limit(2048, "MiB of extracted text")
MEMORY = Limit(4096, "MiB of memory to read it")
# Processor time, so that a busy machine does not turn into a verdict on the file.
TIME = Limit(180, "seconds of processor time to read it")
WAIT_SECONDS = 900

WORKERS = 4
IDLE_SECONDS = 60.0

"""Change a request that the provider has refused, so that the turn can go on.

Each change is an event, with the refusal as its reason. The model learns of it from the inventory.
"""

from collections.abc import Iterator
from itertools import combinations, islice

from turnlog.errors import ProviderError
from turnlog.projections.reading_policy import BYTES_PER_TOKEN
from turnlog.projections.recipes import Request
from turnlog.runtime.compaction import Compaction, after_overflow
from turnlog.runtime.diagnosis import REFUSALS, diagnose, pointed_at
from turnlog.session import Session
from turnlog.session.context import Delivered
from turnlog.sessions.events import Withdrawn
from turnlog.sessions.readings import Bar

MAX_CHANGES = 40
"""To one request."""
_MAX_GUESSES = 24


class Healer:
    def __init__(self, session: Session, *, compact: bool) -> None:
        self._session = session
        self._compact = compact
        self._changes = self._compactions = 0
        self._suspects: Iterator[tuple[Bar, ...]] | None = None
        self._blamed: tuple[Bar, ...] = ()

    def heal(self, error: ProviderError, request: Request) -> Compaction | bool:
        """Whether the request has changed, or else the compaction that would change it."""
        self._changes += 1
        if self._changes > MAX_CHANGES:
            return False
        match diagnose(error):
            case "reasoning" if self._session.journal.view().has_reasoning:
                self._session.append(Withdrawn(str(error), reasoning=True))
                return True
            case "alternation" if not self._session.journal.view().alternate:
                self._session.append(Withdrawn(str(error), alternate=True))
                return True
            case "attachment":
                return self._blame_next(error, request)
            case "size":
                return self._crowd_out(str(error), largest_first=False) or self._shorten(error)
            case "overflow":
                return self._shorten(error)
            case None if error.status in REFUSALS and self._suspects is None:
                # In whatever words it was refused, it is worth one try without the new files.
                new = dict.fromkeys(f.reading.attachment_id for f in self._native() if f.new)
                self._suspects = iter([tuple(Bar(file, "refused") for file in new)])
                return self._blame_next(error, request)
        return False

    def accepted(self) -> None:
        self._changes = self._compactions = 0
        self._suspects, self._blamed = None, ()

    def give_up(self) -> None:
        """Put back the files that were left out with no reply to show that it helped.

        They are read off the log, so this also undoes the guesses of an owner that was killed.
        """
        self.accepted()
        with self._session.journal.lock:
            view = self._session.journal.view()
            bars = [
                b for b, since in view.files.bars if since > view.answered and b.why != "withdrawn"
            ]
        if bars:
            self._session.append(
                Withdrawn("leaving these files out did not help", lifted=tuple(bars))
            )

    def _native(self) -> list[Delivered]:
        return [f for f in self._session.context.delivered() if f.reading.reader == "provider"]

    def _blame_next(self, error: ProviderError, request: Request) -> bool:
        if self._suspects is None:
            self._suspects = self._guesses(error)
        named = self._named(error, request)
        # A second file that is named adds to the first. A guess replaces the last guess.
        bars = (*self._blamed, *named) if named else next(self._suspects, None)
        if not bars:
            return False
        lifted = tuple(bar for bar in self._blamed if bar not in bars)
        added = tuple(bar for bar in bars if bar not in self._blamed)
        self._session.append(Withdrawn(str(error), added, lifted))
        self._blamed = bars
        return True

    def _named(self, error: ProviderError, request: Request) -> list[Bar]:
        ids = pointed_at(error, request.body)
        native = [file.reading for file in self._native()]
        named = {
            r.attachment_id for r in native if r.attachment_id in ids or f"'{r.name}'" in error.body
        }
        return [Bar(named.pop(), "refused")] if len(named) == 1 else []

    def _guesses(self, error: ProviderError) -> Iterator[tuple[Bar, ...]]:
        """The fewest files first, so that a sound one is not left out beside a bad one."""
        native = self._native()
        said = error.body.lower()
        of_the_kind = [f for f in native if f.reading.kind in said] or native
        likely = [file for file in of_the_kind if file.new] or of_the_kind
        bars = [
            tuple(dict.fromkeys(Bar(file.reading.attachment_id, "refused") for file in files[::-1]))
            for files in (likely, of_the_kind, native)
        ]
        # A model that takes no file of some type would only refuse each of them in turn.
        sizes = () if "support" in said else range(1, len(bars[0]))
        some = (subset for size in sizes for subset in combinations(bars[0], size))
        return iter(dict.fromkeys([*islice(some, _MAX_GUESSES), *bars]))

    def _crowd_out(self, reason: str, *, largest_first: bool) -> bool:
        """Take half of the files' bytes out of the request. They stay within reach of the tools."""
        files = self._session.context.delivered()
        if largest_first:
            files.sort(key=lambda file: -file.bytes)
        bars, excess = [], sum(file.bytes for file in files) / 2
        for file in files:
            if excess > 0:
                bars.append(Bar(file.reading.attachment_id, "crowded_out"))
                excess -= file.bytes
        if bars:
            self._session.append(Withdrawn(reason, tuple(dict.fromkeys(bars))))
        return bool(bars)

    def _shorten(self, error: ProviderError) -> Compaction | bool:
        """Give up whichever is larger, the old messages or the files."""
        file_bytes = self._session.journal.view().file_tokens * BYTES_PER_TOKEN
        compaction = self._compaction(error, force=False)
        outweighed = compaction is None or compaction.cut.bytes < file_bytes
        if outweighed and self._crowd_out(str(error), largest_first=True):
            return True
        compaction = compaction or self._compaction(error, force=True)
        self._compactions += 1
        return compaction or False

    def _compaction(self, error: ProviderError, *, force: bool) -> Compaction | None:
        """A second one must free a good share, or it is the latest message that is too long."""
        share = 0.25 if self._compactions else 0
        return (
            after_overflow(self._session, str(error), share, force=force) if self._compact else None
        )

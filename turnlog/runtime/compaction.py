"""When to compact, and how much."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from turnlog.projections.reading_policy import BYTES_PER_TOKEN
from turnlog.projections.summaries import Cut
from turnlog.session import Session

# Shares of the context.
COMPACT_AT = 0.85
KEEP = 0.2
WORTHWHILE = 0.1
"""Less than this is not worth a request and a broken cache."""
SUMMARISED = 0.75
"""The most that the request for a summary may take."""

_SMALLEST_BUDGET = 600
_LISTING_BYTES = 240


class Compaction(Struct, frozen=True):
    cut: Cut
    budget: int
    """The most bytes of the old messages to show the model that summarises them."""
    urgency: Literal["needed", "prudent", "asked"]
    """If no summary can be had: make do with excerpts, go on without, or fail."""
    reason: str
    focus: str = ""

    def halved(self) -> "Compaction | None":
        budget = min(self.budget, self.cut.bytes) // 2
        return replace(self, budget=budget) if budget >= _SMALLEST_BUDGET else None


def before_full(session: Session) -> Compaction | None:
    context = _context_bytes(session)
    if session.context.tokens() * BYTES_PER_TOKEN < context * COMPACT_AT:
        return None
    cut = session.context.cut(int(context * KEEP))
    if cut is None or cut.bytes + _old_file_bytes(session, cut) < context * WORTHWHILE:
        return None
    return Compaction(cut, int(context * SUMMARISED), "prudent", "the context was nearly full")


def after_overflow(
    session: Session, reason: str, share: float, *, force: bool
) -> Compaction | None:
    """One that frees at least `share` of the messages, unless what it must keep can never fit."""
    size = session.journal.view().message_bytes
    # The context is evidently smaller than this request, whatever the profile says.
    context = min(_context_bytes(session), size)
    cut = session.context.cut(int(context * KEEP), force=force)
    if cut is None or cut.bytes < size * share or size - cut.bytes > 2 * _context_bytes(session):
        return None
    return Compaction(cut, max(int(context * SUMMARISED), _SMALLEST_BUDGET), "needed", reason)


def on_request(session: Session, focus: str) -> Compaction | None:
    cut = session.context.cut(0, force=not session.journal.standing.owes_reply)
    return (
        Compaction(cut, int(_context_bytes(session) * SUMMARISED), "asked", "asked for", focus)
        if cut
        else None
    )


def _context_bytes(session: Session) -> int:
    assert session.settings is not None
    return session.settings.limits.context_tokens * BYTES_PER_TOKEN


def _old_file_bytes(session: Session, cut: Cut) -> int:
    """Each costs its note and its inventory line, beside any content."""
    old = [reading for reading in session.readings() if reading.place[0] <= cut.upto]
    delivered = sum(f.bytes for f in session.context.delivered() if f.reading.place[0] <= cut.upto)
    return delivered + _LISTING_BYTES * sum(not reading.summarised for reading in old)

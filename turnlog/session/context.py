"""Change what the model sees, without changing what happened: withdrawal and compaction."""

from collections.abc import Iterable
from hashlib import sha256

from msgspec import Struct

from turnlog.errors import InvalidArgumentError
from turnlog.projections import summaries
from turnlog.projections.recipes import Request
from turnlog.projections.summaries import Cut
from turnlog.session.journal import Journal, admit
from turnlog.sessions.events import (
    Compacted,
    CompactionStarted,
    Message,
    RequestSent,
    Usage,
    Withdrawn,
)
from turnlog.sessions.readings import Bar, Reading


class Delivered(Struct, frozen=True):
    reading: Reading
    bytes: int
    new: bool
    """No request that carried it has been answered."""


class Context:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def tokens(self) -> int:
        """Roughly how many the next request takes."""
        with self._journal.lock:
            return self._journal.view().tokens

    def withdrawal(self, files: Iterable[str], messages: Iterable[int], reason: str) -> Withdrawn:
        journal = self._journal
        with journal.lock:
            bars = []
            for wanted in [files] if isinstance(files, str) else files:
                by_path = journal.files().by_path().items()
                ids = {
                    b.attachment_id for p, b in by_path if wanted in (p, b.name, b.attachment_id)
                }
                if len(ids) != 1:
                    many = "several files. Give its path" if ids else "no file in this session"
                    raise InvalidArgumentError(f"{wanted!r} names {many}")
                bars.append(Bar(ids.pop(), "withdrawn"))
            versions = tuple(messages)
            for version in versions:
                in_view = journal.view().window < version <= journal.standing.version
                if not (in_view and isinstance(journal.history.record(version).event, Message)):
                    raise InvalidArgumentError(
                        f"event {version} is not a message that the model sees"
                    )
            if not bars and not versions:
                raise InvalidArgumentError("name a file or a message to withdraw")
            return Withdrawn(reason or "withdrawn by hand", tuple(bars), (), versions)

    def delivered(self) -> list[Delivered]:
        """The files whose content is in the request, oldest first."""
        with self._journal.lock:
            view = self._journal.view()
            return [
                Delivered(
                    reading,
                    reading.text.bytes if reading.text else view.files.blocks[place].bytes,
                    new=place[0] > view.answered,
                )
                for place, reading in sorted(view.files.readings.items())
                if reading.reader in ("provider", "text") and not reading.repeat
            ]

    def cut(self, keep_bytes: int, *, force: bool = False) -> Cut | None:
        """Where compaction could cut, if anywhere."""
        journal = self._journal
        with journal.lock:
            version, reread = journal.standing.version, journal.history.read
            return summaries.choose_cut(journal.view(), reread, version, keep_bytes, force)

    def log_summary_request(self, cut: Cut, budget: int, reason: str, focus: str = "") -> Request:
        """Log an attempt to have `budget` bytes of the messages before `cut` summarised."""
        journal = self._journal
        with journal.lock:
            assert journal.standing.settings is not None
            started = CompactionStarted(reason, cut.upto, budget, journal.standing.settings, focus)
            record = journal.history.record(journal.write([admit(started)]))
            while True:
                prompt = journal.bodies().prompt
                made = summaries.summary_request(prompt.view, record, journal.history.read)
                recipe, headers = ((prompt.next_piece, len(made.pieces)),), prompt.wire.headers
                sent = RequestSent(prompt.url, len(made.body), made.renderer, recipe, headers)
                if journal.write_if_current(
                    [admit(sent, sha256(made.body).digest(), *made.pieces)]
                ):
                    return Request.of(journal.standing.requests, sent, made.body)

    def compact(
        self, cut: Cut, summary: str | int, reason: str, usage: Usage | None = None
    ) -> Compacted:
        """Replace the messages before `cut` with a summary, or with so many bytes of excerpts."""
        journal = self._journal
        with journal.lock:
            view, reread = journal.view(), journal.history.read
            if isinstance(summary, int):
                found = summaries.excerpts(view, cut.upto, summary, reread)
                lines = [f"[{label}] {text}{' [...]' * short}" for _, label, text, short in found]
                summary = "\n".join(["No summary could be made. These are excerpts:", *lines])
            replaced = [
                r.version for r in reread(view.window, cut.upto) if isinstance(r.event, Message)
            ]
            sources = (*([view.summary] if view.summary else ()), *replaced)
            event = Compacted(reason, cut.upto, summary, usage, sources=sources)
            journal.write([admit(event)])
            return event

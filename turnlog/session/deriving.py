"""Derive a file's text: lazily, and once for each content and extractor version.

A file is deferred until some reader needs it. What is found, a lasting failure included, is an
event, and those events are the cache. Each session logs its own, so that it stands alone.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnlog import disk
from turnlog.attachments import extractors
from turnlog.attachments.extractors import ExtractionError, Kind
from turnlog.attachments.objects import Objects, file_chunks
from turnlog.attachments.texts import Text, kind_with_text
from turnlog.projections.derivations import best, cached
from turnlog.session.journal import Journal, admit
from turnlog.sessions.blocks import Attachment
from turnlog.sessions.events import FileDerived
from turnlog.sessions.readings import Reading

PAGE_COUNTER = "pdf-pages/1"

_NOT_ASCII = bytes(range(128, 256))  # Never escaped, and a chunk may end in the middle of one.


class Derivation(Struct, frozen=True):
    """A file's text, or at least `limit` bytes of it. With no `kind`, a PDF's number of pages."""

    attachment_id: str
    kind: Kind | None
    limit: int | None = None

    @property
    def extractor(self) -> str:
        extractor = extractors.extractor_for(self.kind) if self.kind else PAGE_COUNTER
        assert extractor is not None, "callers check that the kind has text"
        return extractor

    def run(self, path: Path, into: Objects) -> FileDerived:
        """Raises ExtractionError on an outage. A lasting failure is a result."""
        blank = FileDerived(self.attachment_id, self.extractor, sources=(self.attachment_id,))
        try:
            if self.kind is None:
                return replace(blank, pages=extractors.inspect_pdf(path), complete=True)
            with into.scratch_file() as out:
                complete = extractors.extract(path, self.kind, out, self.limit)
                with into.stage(file_chunks(out)) as text:
                    into.publish(text)
        except ExtractionError as error:
            if error.reason == "outage":
                raise
            return replace(blank, failure=error.reason, message=str(error))
        ascii_only = (c.translate(None, _NOT_ASCII) for c in file_chunks(into.path(text.id)))
        escapes = sum(len(msgspec.json.encode(c.decode())) - len(c) - 2 for c in ascii_only)
        return replace(
            blank,
            text_id=text.id,
            bytes=text.size,
            escapes=escapes,
            complete=complete,
            sources=(*blank.sources, text.id),
        )


def text_of(journal: Journal, block: Attachment, limit: int | None) -> Text:
    objects = journal.home.objects
    kind = kind_with_text(objects.link(block.attachment_id, block.name), block.name)
    found = once(journal, Derivation(block.attachment_id, kind, limit))
    if found.text_id is None:
        raise ExtractionError(found.failure or "no_text", found.message)
    return Text(kind, objects.path(found.text_id), found.complete, found.text_id)


def restore(journal: Journal, reading: Reading) -> None:
    """Derive a text again, to replace a stored copy that is lost or damaged."""
    with journal.lock:
        known = journal.files().derived.get(reading.attachment_id, [])
    objects, kind = journal.home.objects, cast(Kind, reading.kind)
    for derived in known:
        if reading.text and derived.text_id == reading.text.text_id:
            with objects.scratch_file() as out, suppress(ExtractionError, OSError):
                limit = None if derived.complete else derived.bytes
                extractors.extract(objects.path(reading.attachment_id), kind, out, limit)
                os.truncate(out, derived.bytes)
                with objects.stage(file_chunks(out)) as text:
                    if text.id == derived.text_id:
                        objects.publish(text)


def once(journal: Journal, wanted: Derivation) -> FileDerived:
    """The caller must not hold the journal's lock: whoever is deriving now needs it to finish."""
    home, attachment_id = journal.home, wanted.attachment_id
    extractor, limit = wanted.extractor, wanted.limit

    def own() -> FileDerived | None:
        with journal.lock:
            known = journal.files().derived.get(attachment_id, [])
            return best(_stored(home.objects, known), extractor, limit)

    if found := own():
        return found
    # A lock's name has too little of the digest to tell what was attached.
    with (
        disk.locked(home.path / "locks" / f"derive-{attachment_id[-2:]}"),
        home.objects.pins.pinned(),
    ):
        if found := own():
            return found
        known = cached(home.log, home.index, attachment_id)
        found = best(known, extractor, limit)
        if found is None or (found.text_id and not home.objects.is_sound(found.text_id)):
            found = wanted.run(home.objects.path(attachment_id), home.objects)
        journal.write([admit(found)])
        return found


def _stored(objects: Objects, known: list[FileDerived]) -> list[FileDerived]:
    return [d for d in known if d.text_id is None or objects.size(d.text_id) is not None]

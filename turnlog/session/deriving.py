"""Derive a file's text: lazily, and once for each content and extractor version.

A file is deferred until some reader needs it. What is found, a lasting failure included, is an
event, and those events are the cache. Each session logs its own, so that it stands alone.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

import msgspec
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


def derive_text(journal: Journal, attachment_id: str, kind: Kind, limit: int | None) -> FileDerived:
    """All of the text, or at least `limit` bytes of it. Raises ExtractionError on an outage."""
    objects = journal.home.objects

    def extract(blank: FileDerived, path: Path) -> FileDerived:
        with objects.scratch_file() as out:
            complete = extractors.extract(path, kind, out, limit)
            with objects.stage(file_chunks(out)) as text:
                objects.publish(text)
        ascii_only = (c.translate(None, _NOT_ASCII) for c in file_chunks(objects.path(text.id)))
        escapes = sum(len(msgspec.json.encode(c.decode())) - len(c) - 2 for c in ascii_only)
        return replace(
            blank,
            text_id=text.id,
            bytes=text.size,
            escapes=escapes,
            complete=complete,
            sources=(*blank.sources, text.id),
        )

    extractor = extractors.extractor_for(kind)
    assert extractor is not None, "callers check that the kind has text"
    return _once(journal, attachment_id, extractor, limit, extract)


def text_of(journal: Journal, block: Attachment, limit: int | None) -> Text:
    objects = journal.home.objects
    kind = kind_with_text(objects.link(block.attachment_id, block.name), block.name)
    found = derive_text(journal, block.attachment_id, kind, limit)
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


def count_pages(journal: Journal, attachment_id: str) -> FileDerived:
    def count(blank: FileDerived, path: Path) -> FileDerived:
        return replace(blank, pages=extractors.inspect_pdf(path), complete=True)

    return _once(journal, attachment_id, PAGE_COUNTER, None, count)


def _once(
    journal: Journal,
    attachment_id: str,
    extractor: str,
    limit: int | None,
    work: Callable[[FileDerived, Path], FileDerived],
) -> FileDerived:
    """The caller must not hold the journal's lock: whoever is deriving now needs it to finish."""
    home = journal.home

    def own() -> FileDerived | None:
        with journal.lock:
            known = journal.files().derived.get(attachment_id, [])
            return best(_stored(home.objects, known), extractor, limit)

    if found := own():
        return found
    # A lock's name has too little of the digest to tell what was attached.
    with disk.locked(home.path / "locks" / f"derive-{attachment_id[-2:]}"), home.objects.pinned():
        if found := own():
            return found
        known = cached(journal.history.log, home.index, attachment_id)
        found = best(known, extractor, limit)
        if found is None or (found.text_id and not home.objects.is_sound(found.text_id)):
            blank = FileDerived(attachment_id, extractor, sources=(attachment_id,))
            try:
                found = work(blank, home.objects.path(attachment_id))
            except ExtractionError as error:
                if error.reason == "outage":
                    raise
                found = replace(blank, failure=error.reason, message=str(error))
        journal.write([admit(found)])
        return found


def _stored(objects: Objects, known: list[FileDerived]) -> list[FileDerived]:
    return [d for d in known if d.text_id is None or objects.size(d.text_id) is not None]

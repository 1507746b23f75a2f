"""Derive a file's text: lazily, and once for each content and extractor version.

A file is deferred until some reader needs it. What is found, a lasting failure included, is an
event, and those events are the cache. Each session logs its own, so that it stands alone.
"""

from collections.abc import Callable
from pathlib import Path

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

PAGE_COUNTER = "pdf-pages/1"


def derive_text(journal: Journal, attachment_id: str, kind: Kind, limit: int | None) -> FileDerived:
    """All of the text, or at least `limit` bytes of it. Raises ExtractionError on an outage."""
    objects = journal.home.objects

    def extract(blank: FileDerived, path: Path) -> FileDerived:
        with objects.scratch_file() as out:
            complete = extractors.extract(path, kind, out, limit)
            with objects.stage(file_chunks(out)) as text:
                objects.publish(text)
        return replace(
            blank,
            text_id=text.id,
            bytes=text.size,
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
        if (found := best(_stored(home.objects, known), extractor, limit)) is None:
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

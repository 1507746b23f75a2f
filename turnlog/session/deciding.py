"""Run the reading policy over the files that are due, find out what it asks, and log it all."""

from typing import Literal

from msgspec.structs import replace

from turnlog.attachments import extractors
from turnlog.attachments.extractors import ExtractionError, Format
from turnlog.projections.reading_policy import Facts, Need, Spent, Terms, decide, spent_on
from turnlog.session import deriving
from turnlog.session.journal import Journal, admit
from turnlog.sessions.blocks import Attachment, ImageBlock
from turnlog.sessions.events import FileDerived, FilesDecided
from turnlog.sessions.readings import Place, Reading


def decide_files(journal: Journal) -> FilesDecided | None:
    """The caller must not hold the journal's lock, as this may wait for an extraction."""
    while True:
        with journal.lock:
            view = journal.view()
            files, terms = view.files, view.terms
            if not files.due or terms is None or journal.standing.calls:
                return None
            due = {place: files.blocks[place] for place in files.due}
            decided = [(r, files.blocks[p]) for p, r in files.readings.items() if p not in due]
            spent = spent_on(view.message_bytes + view.settings_bytes, decided)
            earlier = {place: files.readings.get(place) for place in due}
        readings = []
        for place, block in due.items():
            readings.append(_decide(journal, place, block, terms, spent, earlier[place]))
            spent.charge(readings[-1], block)
        with journal.lock:
            view = journal.view()
            if (view.files.due, view.terms) == (list(due), terms):  # Else a thread got between.
                event = FilesDecided(tuple(readings), sources=_sources(readings))
                if journal.write_if_current([admit(event)]):
                    return event


def _decide(
    journal: Journal,
    place: Place,
    block: Attachment,
    terms: Terms,
    spent: Spent,
    earlier: Reading | None,
) -> Reading:
    objects = journal.home.objects
    stored = objects.size(block.attachment_id) is not None
    if isinstance(block, ImageBlock):
        found = Format("image", block.media_type)
    elif stored:
        found = extractors.identify(objects.path(block.attachment_id), block.name)
    else:
        found = Format("binary", "application/octet-stream")
    extractor = extractors.extractor_for(found.kind)
    facts = Facts(place, block, found.kind, found.media_type, extractor is not None, stored)
    with journal.lock:
        facts = replace(facts, barred=journal.files().barred(place))
        known = journal.files().derived.get(block.attachment_id, [])
        failed = next((d for d in known if d.failure and d.extractor == extractor), None)
    # A file whose start is sound can still give text, but it can never be searched.
    if failed and (earlier or "search" in terms.loaded):
        facts = replace(facts, text=failed)
    if earlier:  # Its message is already sent, so nothing can now be put in its place.
        facts = replace(facts, passed=earlier.passed)
        spent = replace(spent, bytes=terms.limits.request_bytes, delivered={})
    while isinstance(outcome := decide(facts, terms, spent), Need):
        answer: FileDerived | Literal["outage"]
        try:
            if outcome.fact == "pages":
                answer = deriving.count_pages(journal, block.attachment_id)
            else:
                answer = deriving.derive_text(
                    journal, block.attachment_id, found.kind, outcome.limit
                )
        except ExtractionError:
            answer = "outage"
        facts = replace(facts, **{outcome.fact: answer})
    return outcome


def _sources(readings: list[Reading]) -> tuple[int | str, ...]:
    sources: list[int | str] = [reading.place[0] for reading in readings]
    sources += [reading.text.text_id for reading in readings if reading.text]
    return tuple(dict.fromkeys(sources))

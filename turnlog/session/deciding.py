"""Run the reading policy over the files that are due, find out what it asks, and log it all."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from turnlog.attachments import extractors
from turnlog.attachments.extractors import ExtractionError, Format
from turnlog.attachments.objects import Objects
from turnlog.projections.reading_policy import Facts, Need, Spent, Terms, decide, spent_on
from turnlog.projections.view import View
from turnlog.session import deriving
from turnlog.session.deriving import Derivation
from turnlog.session.journal import Journal, admit
from turnlog.sessions.blocks import Attachment, ImageBlock
from turnlog.sessions.events import FileDerived, FilesDecided
from turnlog.sessions.readings import Place, Reading


class Grounds(Struct, frozen=True):
    """What deciding needs. `view` is called with `lock` held, and `derive` without."""

    lock: AbstractContextManager[object]
    view: Callable[[], View]
    objects: Objects
    derive: Callable[[Derivation], FileDerived]


def decide_files(journal: Journal) -> FilesDecided | None:
    """The caller must not hold the journal's lock, as this may wait for an extraction."""
    derive = partial(deriving.once, journal)
    grounds = Grounds(journal.lock, journal.view, journal.home.objects, derive)
    while True:
        with journal.lock:
            view = journal.view()
            if not view.files.due or view.terms is None or journal.standing.calls:
                return None
            before = list(view.files.due), view.terms
        event = decision(grounds)
        with journal.lock:
            view = journal.view()
            unchanged = (view.files.due, view.terms) == before  # Else a thread got between.
            if unchanged and journal.write_if_current([admit(event)]):
                return event


def decision(grounds: Grounds) -> FilesDecided:
    """For the files that are due."""
    with grounds.lock:
        view = grounds.view()
        files, terms = view.files, view.terms
        assert terms is not None
        due = {place: files.blocks[place] for place in files.due}
        decided = [(r, files.blocks[p]) for p, r in files.readings.items() if p not in due]
        spent = spent_on(view.message_bytes + view.settings_bytes, decided)
        earlier = {place: files.readings.get(place) for place in due}
    readings = []
    for place, block in due.items():
        readings.append(_decide(grounds, place, block, terms, spent, earlier[place]))
        spent.charge(readings[-1], block)
    return FilesDecided(tuple(readings), sources=_sources(readings))


def _decide(
    grounds: Grounds,
    place: Place,
    block: Attachment,
    terms: Terms,
    spent: Spent,
    earlier: Reading | None,
) -> Reading:
    objects = grounds.objects
    stored = objects.size(block.attachment_id) is not None
    if isinstance(block, ImageBlock):
        found = Format("image", block.media_type)
    elif stored:
        found = extractors.identify(objects.path(block.attachment_id), block.name)
    else:
        found = Format("binary", "application/octet-stream")
    extractor = extractors.extractor_for(found.kind)
    facts = Facts(place, block, found.kind, found.media_type, extractor is not None, stored)
    with grounds.lock:
        files = grounds.view().files
        facts = replace(facts, barred=files.barred(place) if place in files.blocks else None)
        known = files.derived.get(block.attachment_id, [])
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
            kind = None if outcome.fact == "pages" else found.kind
            answer = grounds.derive(Derivation(block.attachment_id, kind, outcome.limit))
        except ExtractionError:
            answer = "outage"
        facts = replace(facts, **{outcome.fact: answer})
    return outcome


def _sources(readings: list[Reading]) -> tuple[int | str, ...]:
    sources: list[int | str] = [reading.place[0] for reading in readings]
    sources += [reading.text.text_id for reading in readings if reading.text]
    return tuple(dict.fromkeys(sources))

"""Finish erasures: remove from every file of the home what the log has dropped.

Each step can be repeated, so a crash at any point only leaves the rest for the next time.
"""

from collections.abc import Collection, Container, Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from turnlog.attachments.index import Entries
from turnlog.attachments.search import SearchIndex
from turnlog.attachments.shelves import unshelve
from turnlog.errors import DamageError
from turnlog.progress import Progress
from turnlog.projections import catalog, custody, derivations, lineage, references, snapshots
from turnlog.session.home import Home
from turnlog.session.resumable import Resumables
from turnlog.sessions import records
from turnlog.sessions.audit_events import ErasureFinished
from turnlog.sessions.log import CATALOG


class Leftovers(Struct, frozen=True):
    """What cannot be found again once the parts that named it are gone."""

    objects: list[str]
    erased: list[str]
    changed: list[str]
    """These two are sessions' names."""


def finish(home: Home, progress: Progress) -> None:
    """Hold the pins exclusively."""
    if not (unfinished := custody.unfinished_erasures(home.log)):
        return
    progress("Removing derived data", 0, 0)
    sift_index(
        home,
        {stream for _, erasure in unfinished for stream in erasure.erased},
        {stream for _, erasure in unfinished for stream in erasure.changed},
        {version for _, erasure in unfinished for version in erasure.claims},
    )
    for record, _ in unfinished:
        if (packed := record.parts[1]) is not None:
            _remove_files(home, msgspec.msgpack.decode(packed, type=Leftovers), progress)
            [row] = home.log.rows(CATALOG, record.version - 1, record.version)
            with home.log.recorder.rewriting() as rewrite:
                state = records.without_parts(row.state, [1])
                rewrite.erase_payload(CATALOG, [(record.version, state)])
    progress("Rewriting the database", 0, 0)
    home.log.recorder.scrub()
    home.log.announce(ErasureFinished, home.actor)


def remove_objects(home: Home, object_ids: Collection[str], progress: Progress) -> None:
    """Hold the pins exclusively, and know that no event refers to them."""
    search = SearchIndex(home.path / "search")
    for done, object_id in enumerate(object_ids):
        progress("Removing files", done, len(object_ids))
        search.remove(object_id)
        home.objects.remove(object_id)
    unshelve(home.path, object_ids)
    home.objects.sweep()


def sift_index(
    home: Home, erased: Collection[str], changed: Collection[str], claims: Container[int]
) -> None:
    """Write the index anew, with only what is known to hold nothing that these streams lost."""
    streams = {*erased, *changed}
    wanted = snapshots.keys_in_use(home.index, streams)

    def stays(key: bytes, value: bytes) -> bool:
        if key.startswith(references.PREFIX):
            return references.Reference.of(key).stream not in streams
        if key.startswith(catalog.PREFIX):
            return int(value) not in claims
        if key.startswith(b"place/"):
            return not key.startswith(derivations.PLACE)
        return key.startswith(lineage.PREFIX) or key in wanted

    def sift(entries: Entries) -> Iterator[tuple[bytes, bytes]]:
        yield from (entry for entry in entries if stays(*entry))
        for stream in changed:
            for record in home.log.read(stream):
                yield from references.entries(record).items()

    with suppress(DamageError):
        return home.index.replace(sift)
    return home.index.replace(lambda _: ())


def _remove_files(home: Home, leftovers: Leftovers, progress: Progress) -> None:
    objects = set(leftovers.objects)
    found = references.references(home.log, home.index, skip_damage=True) if objects else []
    used = objects & {reference.object_id for reference in found}
    for object_id in used:
        home.objects.unlink(object_id)
    remove_objects(home, objects - used, progress)
    uploads = Resumables(home.path)
    for upload in uploads.listed():
        theirs = upload.session in leftovers.changed and upload.done
        if upload.session in leftovers.erased or (theirs and theirs.attachment_id in objects):
            uploads.remove(upload.id)

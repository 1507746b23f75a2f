"""Bring a bundle into a store: checked first, all or nothing, and harmless to repeat."""

from collections.abc import Iterator

from msgspec import Struct

from turnlog.errors import DamageError, ImportRefusedError
from turnlog.progress import Progress
from turnlog.projections import custody
from turnlog.projections.catalog import checked_name, look_up
from turnlog.projections.lineage import name_of
from turnlog.projections.references import objects_of
from turnlog.replay.bundles import manifest as layout
from turnlog.replay.bundles.bundle import Bundle
from turnlog.replay.bundles.bundle_audit import Sound
from turnlog.replay.bundles.manifest import Span
from turnlog.replay.checks.report import Report
from turnlog.session.home import Home
from turnlog.sessions import records
from turnlog.sessions.audit_events import Imported
from turnlog.sessions.events import SessionClaimed
from turnlog.sessions.log import CATALOG, seal
from turnlog.sessions.records import Row


class Import(Struct, frozen=True):
    session: str
    """Its name in this store."""
    events: int
    objects: int
    """These two count only what was new."""
    report: Report


class _News(Struct):
    after: dict[str, int] = {}
    """For each stream that grows, the last version that is here already."""
    claims: list[SessionClaimed] = []
    session: str = ""


def import_bundle(home: Home, sound: Sound, name: str | None, progress: Progress) -> Import:
    bundle, name = sound.bundle, name and checked_name(name)
    with home.objects.pins.pinned():
        news = _news(home, bundle, name)
        objects = _copy_objects(home, bundle, news, progress)
        if news.after or news.claims:
            with home.log.recorder.rewriting() as rewrite:
                news = _news(home, bundle, name)  # Again, now that no one else can write.
                rewrite.insert(_rows(bundle, news, progress))
                rewrite.insert(records.rows([*_announcements(home, bundle, news)]))
                bundle.check_digests()  # The file may have changed since it was checked.
    events = sum(bundle.spans[stream].last - after for stream, after in news.after.items())
    return Import(news.session, events, objects, sound.report)


def _news(home: Home, bundle: Bundle, name: str | None) -> _News:
    news, erased, main = _News(), custody.erased_streams(home.log), bundle.manifest.session
    otherwise_erased = None
    # Subagents are named after their parent, also those that a later bundle brings.
    name = name_of(home.log, home.index, bundle.history().stream) or name or main
    for span in bundle.manifest.spans:
        if span.stream in erased:
            raise ImportRefusedError(
                f"session {bundle.name_of(span)!r} was erased from this store, and cannot come back"
            )
        after, same_parts = _shared(home, bundle, span)
        own = name_of(home.log, home.index, span.stream)
        if not same_parts or _inherits_gaps(home, bundle, span, after, named=own is not None):
            otherwise_erased = bundle.name_of(span)
        if after < span.last:
            news.after[span.stream] = after
        if span.name is None:
            continue
        if own is None:
            own = checked_name(span.name if name == main else name + span.name.removeprefix(main))
            taken = any(claim.name == own for claim in news.claims)
            if taken or isinstance(look_up(home.log, home.index, own), str):
                raise ImportRefusedError(
                    f"this store has another session {own!r}. Give it a different name, with --as."
                )
            news.claims.append(SessionClaimed(own, span.stream))
        news.session = own if span.name == main else news.session
    if otherwise_erased and (news.after or news.claims):
        raise ImportRefusedError(
            f"the bundle and this store have not erased the same parts of session "
            f"{otherwise_erased!r}. Import it into another home."
        )
    return news


def _shared(home: Home, bundle: Bundle, span: Span) -> tuple[int, bool]:
    """The last version that both have, and whether they have the same parts up to there."""
    version, same_parts = span.first - 1, True
    for ours, theirs in zip(home.log.read(span.stream), bundle.read(span.stream), strict=False):
        if ours.hash != theirs.hash:
            raise ImportRefusedError(
                f"the bundle diverges from this store at event {theirs.version} of session "
                f"{bundle.name_of(span)!r}. Import it into another home."
            )
        version, same_parts = ours.version, same_parts and ours.parts == theirs.parts
    return version, same_parts


def _inherits_gaps(home: Home, bundle: Bundle, span: Span, shared: int, *, named: bool) -> bool:
    """Whether a session would get events whose dropped parts only a fork of it accounts for.

    They are in the bundle if it has the stream as an ancestor, and here if this store has.
    """
    if named == (span.name is not None):
        return False
    further = (bundle if named else home.log).read(span.stream, shared)
    return any(None in record.parts for record in further)


def _copy_objects(home: Home, bundle: Bundle, news: _News, progress: Progress) -> int:
    """Only those of new events: an older event here may have had its objects erased."""
    new = (r for stream, after in news.after.items() for r in bundle.read(stream, after))
    needed = {found for record in new for found in objects_of(record)} if bundle.objects else set()
    wanted = [object_id for object_id in needed if not home.objects.is_sound(object_id)]
    done, total = 0, sum(bundle.members[layout.object_path(found)][1] for found in wanted)

    def counted(object_id: str) -> Iterator[bytes]:
        nonlocal done
        for chunk in bundle.member_chunks(layout.object_path(object_id)):
            progress("Copying files", done := done + len(chunk), total)
            yield chunk

    for object_id in wanted:
        with home.objects.stage(counted(object_id)) as staged:
            if staged.id != object_id:
                raise DamageError("bundle", "it changed while it was being imported")
            home.objects.publish(staged)
    return len(wanted)


def _rows(bundle: Bundle, news: _News, progress: Progress) -> Iterator[Row]:
    for stream, after in news.after.items():
        for row in bundle.rows(stream, after):
            if (version := row.originator_version) % 8192 == 0:
                progress("Adding events", version, bundle.spans[stream].last)
            yield stream, version, row.topic, row.state, records.stored_key(row.state)


def _announcements(home: Home, bundle: Bundle, news: _News) -> Iterator[records.Record]:
    head = home.log.last(CATALOG)
    for claim in news.claims:
        yield (head := seal(CATALOG, head, claim, home.actor))
    spans = tuple((span.stream, span.first, span.last) for span in bundle.manifest.spans)
    imported = Imported(bundle.member(layout.CHECKPOINT).decode(), spans)
    yield seal(CATALOG, head, imported, home.actor, [bundle.member(layout.PROOF)])

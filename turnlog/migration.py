"""Move a store between its home and PostgreSQL and S3. Run it again to go on after a stop.

The new log is out of service until it has been verified, and the old one goes out of service
before the new one comes in, so the two can never both be written.
"""

import os
from contextlib import ExitStack, closing

from msgspec import Struct

from turnlog import disk
from turnlog.attachments.objects import Objects
from turnlog.custody.backup import copy_events
from turnlog.errors import DamageError, InvalidArgumentError, StoreNotFoundError
from turnlog.place import Place
from turnlog.progress import Progress, unheard
from turnlog.projections import custody
from turnlog.replay.report import Report
from turnlog.replay.verify import verify
from turnlog.sessions.log import CATALOG, Log
from turnlog.sessions.recorder import ARRIVING, LEFT, Beginning
from turnlog.sessions.sqlite import FILE


class Migration(Struct, frozen=True):
    events: int
    objects: int
    report: Report
    """Of the store in its new place."""
    left_behind: list[str]
    """What still holds a copy, for its owner to delete."""


def migrate(
    home: str | os.PathLike[str] | None = None,
    *,
    database_url: str | None = None,
    objects_url: str | None = None,
    back: bool = False,
    progress: Progress = unheard,
) -> Migration:
    """From the home to whichever URLs are set, or `back`. What leaves the home is removed."""
    remote = Place.of(home, database_url, objects_url)
    if not (remote.database_url or remote.objects_url):
        raise InvalidArgumentError("set TURNLOG_DATABASE_URL or TURNLOG_OBJECTS_URL, or both")
    # The log may have gone ahead, in an earlier move or in this one before it was stopped.
    log_is_there = not back and not (remote.home / FILE).exists()
    local = Place(remote.folder, remote.database_url if log_is_there else "")
    source, target = (remote, local) if back else (local, remote)
    with ExitStack() as stack:
        old = stack.enter_context(closing(source.log(None)))
        new = old
        if source.database_url != target.database_url:
            new = stack.enter_context(closing(_arrival(old, target)))
        moved = _Move(source, old, target, new, progress).run()
    if not back and new is not old:
        with disk.writing(source.home):
            for suffix in ("-shm", "-wal", ""):
                disk.remove(source.home / f"{FILE}{suffix}")
    return moved


def _arrival(old: Log, target: Place) -> Log:
    if old.recorder.phase == LEFT:
        try:
            return target.log(None)
        except StoreNotFoundError:
            raise InvalidArgumentError(f"the store has already left {old.recorder.name}") from None
    [(_, first)] = old.recorder.ledger(0, 1)
    return target.log(lambda: Beginning(first, 0, ARRIVING))


class _Move:
    def __init__(
        self, source: Place, old: Log, target: Place, new: Log, progress: Progress
    ) -> None:
        self._source, self._old, self._target, self._new = source, old, target, new
        self._progress = progress

    def run(self) -> Migration:
        old, new = self._old, self._new
        if old.recorder.phase == LEFT:  # It was stopped at the last step, with everything copied.
            if new.recorder.phase == LEFT:
                raise InvalidArgumentError("the store has left both places")
            new.recorder.set_phase(None)
            report = self._verified(arriving := self._target.objects(new))
        else:
            with (leaving := self._source.objects(old)).pins.pinned():  # It keeps erasure out.
                report, arriving = self._copy(leaving)
        from_database = self._source.database_url and new is not old
        behind = [f"the tables in {old.recorder.name}"] if from_database else []
        if self._source.objects_url:
            behind.append("the store's folder in the bucket")
        elif self._target.objects_url:
            own = Objects(self._source.home)
            for found in list(own.stored()):
                if arriving.size(found.id) == found.size:
                    own.remove(found.id)
        objects = sum(1 for _ in arriving.stored())
        return Migration(new.size(), objects, report, behind)

    def _copy(self, leaving: Objects) -> tuple[Report, Objects]:
        old, new = self._old, self._new
        if custody.unfinished_erasures(old):
            raise InvalidArgumentError("an erasure is not finished. Run `turnlog gc` first.")
        if new is not old:
            self._take_up()
            copy_events(old, new, old.size(), self._progress)
        arriving = self._target.objects(new)
        if new is old:
            arriving.pins = leaving.pins
        self._copy_objects(leaving, arriving)
        report = self._verified(arriving)
        if new is not old:
            with old.recorder.rewriting() as rewrite:  # What was written meanwhile, and no more.
                copy_events(old, new, old.size(), self._progress)
                self._copy_objects(leaving, arriving)
                rewrite.set_phase(LEFT)
            new.recorder.set_phase(None)
        return report, arriving

    def _take_up(self) -> None:
        """Go on from what the target has, which must be an earlier state of this very log."""
        old, new = self._old, self._new
        if new.recorder.phase is None:
            raise InvalidArgumentError(f"{new.recorder.name} already holds a store that is in use")
        if new.recorder.phase == LEFT:
            new.recorder.set_phase(ARRIVING)
        size = new.size()
        if [*old.recorder.hashes(size - 1, size)] != [*new.recorder.hashes(size - 1, size)]:
            raise InvalidArgumentError(f"{new.recorder.name} holds part of another store")
        if not custody.erasures(old, new.last(CATALOG).version):
            return
        pairs = zip(old.recorder.ledger(0, size), new.recorder.ledger(0, size), strict=True)
        with new.recorder.rewriting() as rewrite:
            for (_, (stream, version, _, state, _)), (_, copy) in pairs:
                if copy[3] != state:
                    rewrite.erase_payload(stream, [(version, state)])
        new.recorder.scrub()

    def _copy_objects(self, leaving: Objects, arriving: Objects) -> None:
        if self._source.objects_url == self._target.objects_url:
            return
        wanted, there = list(leaving.stored()), {s.id: s.size for s in arriving.stored()}
        if self._new is not self._old:  # They were erased since an earlier copy.
            for object_id in there.keys() - {found.id for found in wanted}:
                arriving.remove(object_id)
        done, total = 0, sum(found.size for found in wanted)
        for found in wanted:
            self._progress("Copying files", done := done + found.size, total)
            if there.get(found.id) != found.size:
                with arriving.stage(leaving.chunks(found.id)) as staged:
                    arriving.publish(staged)

    def _verified(self, objects: Objects) -> Report:
        report = verify(self._target, self._new, objects, None, None, None, self._progress)
        for failure in report.failures:
            detail = f"the copy does not verify, so the store has not moved: {failure.message}"
            raise DamageError(failure.check, detail)
        return report

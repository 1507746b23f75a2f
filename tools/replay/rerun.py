"""Make a session's requests again with today's code, and find the first that comes out otherwise.

The recorded messages, replies and tool results are folded as they stand, so nothing is sent, no
tool runs and nothing is logged. The settings, the reading of files and the rendering are today's.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from hashlib import sha256
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from turnlog.attachments.objects import Objects
from turnlog.projections.bodies import Bodies
from turnlog.projections.control import Control
from turnlog.projections.derivations import best
from turnlog.projections.prompt import empty_prompt
from turnlog.projections.recipes import DIGEST_PART
from turnlog.projections.summaries import asks_for_summary, summary_request
from turnlog.replay.difference import Difference, difference
from turnlog.replay.phrases import count
from turnlog.replay.requests import rebuild
from turnlog.session.deciding import Grounds, decision
from turnlog.session.deriving import Derivation
from turnlog.sessions import payloads
from turnlog.sessions.events import (
    CompactionStarted,
    Event,
    FileDerived,
    FilesDecided,
    RequestSent,
    Settings,
)
from turnlog.sessions.history import History
from turnlog.sessions.records import Record

Today = Callable[[Settings, Control], Settings]
"""Gives the settings that would now be logged in place of the recorded ones."""


class Replay(Struct, frozen=True):
    ok: bool
    same: int
    """How many requests came out as they were recorded."""
    skipped: int
    """Those that were erased, or that another program made."""
    request: int | None = None
    """The first that differs."""
    difference: Difference | None = None

    def __str__(self) -> str:
        why = f"{count(self.skipped, 'request')} could not be replayed, being erased or another "
        why += "program's. Play such a program back with ReplayTransport."
        if not (self.same or self.difference):
            return f"Nothing was compared. {why if self.skipped else 'There are no requests.'}"
        if self.difference is None:
            said = f"{count(self.same, 'request')} came out as recorded."
            return f"{said} {why}" if self.skipped else said
        first = f"Request {self.request} differs: - was recorded, and + is what today's code sends."
        return "\n".join([first, *self.difference.lines()])


def rerun(history: History, objects: Objects, today: Today) -> Replay:
    same = skipped = 0
    with tempfile.TemporaryDirectory(prefix="turnlog-") as scratch, history.naming_damage():
        fold = _Fold(history, objects, Objects(Path(scratch)), today)
        for record in history.read():
            if isinstance(record.event, RequestSent):
                if (made := fold.request(record, record.event)) is None:
                    skipped += 1
                elif made[1] == record.parts[DIGEST_PART]:
                    same += 1
                else:
                    [recorded], _ = rebuild(history, objects, number := same + skipped + 1)
                    found = difference(recorded.request.body, made[0])
                    return Replay(False, same, skipped, number, found)
            fold.apply(record)
    return Replay(bool(same), same, skipped)


class _Fold:
    def __init__(self, history: History, objects: Objects, scratch: Objects, today: Today) -> None:
        self._history, self._objects, self._scratch, self._today = history, objects, scratch, today
        self._bodies = Bodies(empty_prompt(), [])
        self._prompt = self._bodies.prompt
        self._grounds = Grounds(nullcontext(), lambda: self._prompt.view, objects, self._derive)
        self._replaced: dict[int, Record] = {}
        self._derived: dict[str, list[FileDerived]] = defaultdict(list)
        self._compaction: Record | None = None

    def apply(self, record: Record) -> None:
        match event := record.event:
            case Settings():
                record = self._replace(record, self._today(event, self._prompt.control))
            case FilesDecided() if not self._blind(record):
                record = self._replace(record, decision(self._grounds))
            case FileDerived():
                self._derived[event.attachment_id].append(event)
            case CompactionStarted():
                self._compaction = record
        self._prompt.apply(record, self._reread)

    def request(self, record: Record, sent: RequestSent) -> tuple[bytes, bytes] | None:
        """The body that today's code makes at this point, and its digest."""
        if record.parts[DIGEST_PART] is None or self._blind(record) or sent.aside:
            return None
        if asks_for_summary(sent) and self._compaction:
            body = summary_request(self._prompt.view, self._compaction, self._reread).body
            return body, sha256(body).digest()
        if self._prompt.view.files.due:  # Today's settings call for a decision that was not made.
            self._prompt.apply(_with(record, decision(self._grounds)), self._reread)
        body = self._bodies.body(self._read_object)
        return body, self._bodies.digest(body)

    def _blind(self, record: Record) -> bool:
        return record.version < self._prompt.view.blind_until

    def _replace(self, record: Record, event: Event) -> Record:
        self._replaced[record.version] = _with(record, event)
        return self._replaced[record.version]

    def _reread(self, after: int, upto: int) -> Iterator[Record]:
        return (self._replaced.get(r.version, r) for r in self._history.read(after, upto))

    def _derive(self, wanted: Derivation) -> FileDerived:
        known = self._derived[wanted.attachment_id]
        if (found := best(known, wanted.extractor, wanted.limit)) is None:
            found = wanted.run(self._objects.path(wanted.attachment_id), self._scratch)
            known.append(found)
        return found

    def _read_object(self, object_id: str) -> bytes:
        derived_now = self._scratch.size(object_id) is not None
        return (self._scratch if derived_now else self._objects).read(object_id)


def _with(record: Record, event: Event) -> Record:
    event, payload = payloads.admit(event)
    return replace(record, type=event.type, event=event, parts=[payload], stand_in=None)

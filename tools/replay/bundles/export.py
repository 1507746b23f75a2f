"""Write one session to a bundle, with all that proves it and nothing of any other session."""

import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from hashlib import sha256
from itertools import tee
from typing import IO

import msgspec
from msgspec import Struct

from turnlog.attachments.objects import CHUNK_BYTES
from turnlog.progress import Progress
from turnlog.projections.lineage import name_of
from turnlog.projections.references import objects_of
from turnlog.release import __version__
from turnlog.replay.bundles import manifest as layout
from turnlog.replay.bundles.manifest import Manifest, Member, Row, Span
from turnlog.replay.proofs.checkpoints import notary
from turnlog.session.home import Home
from turnlog.sessions import records
from turnlog.sessions.control_events import ChildStarted
from turnlog.sessions.history import History
from turnlog.sessions.streams import chained, missing


class Exported(Struct, frozen=True):
    sessions: list[str]
    """The session, then its subagents."""
    events: int
    objects: int
    bytes: int
    key: str
    """The public key that it is signed with."""


def export(home: Home, session: str, out: IO[bytes], progress: Progress) -> Exported:
    # The pin keeps erasure out. The spool has no name, so a crash leaves nothing behind.
    with home.objects.pins.pinned(), tempfile.TemporaryFile(dir=home.path) as spool:
        events = _Events(home, spool, progress)
        events.add(home.history(session))
        with notary(home.path, home.log, progress) as signing:
            checkpoint = signing.checkpoint()
            proof = signing.prove(events.ordinals, events.hashes, checkpoint)
        small = {
            layout.CHECKPOINT: checkpoint.text.encode(),
            layout.PROOF: msgspec.msgpack.encode(proof),
        }
        members = [
            Member(path, len(data), sha256(data).hexdigest()) for path, data in small.items()
        ]
        members.append(Member(layout.EVENTS, spool.tell(), events.digest.hexdigest()))
        spool.seek(0)
        contents: list[Iterable[bytes]] = [[data] for data in small.values()]
        contents.append(iter(partial(spool.read, CHUNK_BYTES), b""))
        for object_id in events.objects:
            size, digest = home.objects.size(object_id) or 0, object_id.removeprefix("sha256:")
            members.append(Member(layout.object_path(object_id), size, digest))
            contents.append(home.objects.chunks(object_id))
        name = events.names[0]
        listing = Manifest(layout.FORMAT, __version__, name, events.spans, events.expanded, members)
        manifest = msgspec.json.format(msgspec.json.encode(listing)) + b"\n"
        signature = signing.signer.sign(layout.statement(checkpoint.origin, manifest)).encode()
        files = [
            (layout.MANIFEST, len(manifest), [manifest]),
            (layout.SIGNATURE, len(signature), [signature]),
            *((m.path, m.bytes, chunks) for m, chunks in zip(members, contents, strict=True)),
        ]
        written, total = 0, sum(size for _, size, _ in files)
        for chunk in _tar(files):
            out.write(chunk)
            progress("Writing the bundle", min(written := written + len(chunk), total), total)
    return Exported(events.names, len(events.hashes), len(events.objects), written, checkpoint.key)


def _tar(files: Iterable[tuple[str, int, Iterable[bytes]]]) -> Iterator[bytes]:
    for path, size, chunks in files:
        yield layout.header(path, size)
        yield from chunks
        yield layout.padding(size)
    yield layout.END


class _Events:
    """Writes the rows to the spool, and gathers what the rest of the bundle needs."""

    def __init__(self, home: Home, spool: IO[bytes], progress: Progress) -> None:
        self._home, self._spool, self._progress = home, spool, progress
        self.names: list[str] = []
        self.spans: list[Span] = []
        self.ordinals: list[int] = []
        self.hashes: list[bytes] = []
        self.objects: dict[str, None] = {}
        self.expanded = 0
        self.digest = sha256()

    def add(self, history: History) -> None:
        """A subagent inherits only from what its parent has already brought."""
        self.names.append(history.name)
        with history.naming_damage():
            for fork in history.forks:
                if all(span.stream != fork.stream for span in self.spans):
                    self._add_stream(fork.stream, fork.version, None)
            children = self._add_stream(history.stream, None, history.name)
        for stream in children:
            name = name_of(self._home.log, self._home.index, stream)
            if name and name not in self.names:
                child = History(self._home.log, name, stream)
                if child.started.child_of == history.stream:  # An imported event can name anyone.
                    self.add(child)

    def _add_stream(self, stream: str, upto: int | None, name: str | None) -> list[str]:
        rows, again = tee(self._home.log.rows(stream, 0, upto))
        children, before, last = [], len(self.hashes), 0
        for row, record in zip(rows, chained(again, 0), strict=True):
            packed = msgspec.msgpack.encode(Row(stream, record.version, record.type, row.state))
            self._spool.write(framed := len(packed).to_bytes(layout.LENGTH_BYTES) + packed)
            self.digest.update(framed)
            self.hashes.append(record.hash)
            self.expanded += records.expanded_size(last := record.version, row.state)
            if record.event.sources or len(record.parts) > 1:
                self.objects |= dict.fromkeys(objects_of(record))
            if isinstance(record.event, ChildStarted):
                children.append(record.event.stream)
            if len(self.hashes) % 8192 == 0:
                self._progress("Reading events", len(self.hashes), 0)
        if upto not in (None, last):
            raise missing(last + 1)
        self.ordinals += self._home.log.recorder.ordinals(stream, last)
        self.spans.append(Span(stream, last - (len(self.hashes) - before) + 1, last, name))
        return children

"""Follow what is to be erased through a history, to every part that carries some of it.

Source links lead forwards, from a message to the summaries and request pieces that quote it, and
from a file to its text and the tool results made of it. They lead backwards, from a message to the
submission or command that it began as. So what is doomed can grow as it is traced, and the caller
traces again until it stops growing.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from turnlog.attachments.names import file_path
from turnlog.projections import recorded, stand_ins
from turnlog.projections.recipes import DIGEST_PART, FIRST_PIECE_PART, unpack_piece
from turnlog.projections.recorded import BODY_PART, Said
from turnlog.projections.recorded_tracing import Quotes, items_without, reasoning_in, texts_of
from turnlog.projections.references import objects_of
from turnlog.projections.stand_ins import Mentions
from turnlog.sessions import payloads
from turnlog.sessions.audit_events import Loss, PartOf
from turnlog.sessions.blocks import Attachment, Embed, object_ids
from turnlog.sessions.control_events import CommandRan, Goal, Submitted
from turnlog.sessions.events import (
    AssistantMessage,
    Compacted,
    Event,
    FileDerived,
    FilesDecided,
    FileStaged,
    Message,
    Opaque,
    RequestSent,
    Run,
    ToolResult,
    UserMessage,
    WithBlocks,
)
from turnlog.sessions.history import NOTHING
from turnlog.sessions.recorded_events import ItemsAdded, RecordedRequest, RecordedResponse
from turnlog.sessions.records import Record

_SHORTEST_BARE_NAME = 8  # With no extension, a shorter name is likely to be an ordinary word.


class Doomed(Struct):
    events: set[tuple[str, int]] = set()
    """By stream and version."""
    objects: set[str] = set()
    texts: set[str] = set()
    """Of another program's messages."""
    names: dict[str, set[str]] = {}
    """Every file name met so far, and the objects that have had it."""

    @property
    def extent(self) -> int:
        return len(self.events) + sum(map(len, [self.objects, self.texts, *self.names.values()]))

    def mentions(self) -> Mentions:
        """A name stays if a file that stays has it too."""
        names = [name for name, objects in self.names.items() if objects <= self.objects]
        telling = [name for name in names if "." in name or len(name) >= _SHORTEST_BARE_NAME]
        return Mentions(self.objects, telling)


class Trace(Struct):
    """What one history loses."""

    parts: list[PartOf] = []
    owners: dict[int, str] = {}
    """The stream that stores each of those versions."""
    stand_ins: dict[int, tuple[str, bytes]] = {}
    """Each version's type, and what is left of its payload."""
    requests: list[int] = []
    """The numbers of those that can no longer be rebuilt."""
    objects: set[str] = set()
    """Those that the dropped parts refer to."""
    objects_left: set[str] = set()
    """Those that the stand-ins refer to."""
    replies: list[int] = []
    """The model's later replies, which stay although they may quote what goes."""


def trace(records: Iterable[Record], doomed: Doomed) -> Trace:
    tracer = _Tracer(doomed)
    for record in records:
        tracer.visit(record)
    return tracer.found


class _Tracer:
    def __init__(self, doomed: Doomed) -> None:
        self.found = Trace()
        self._doomed = doomed
        self._mentions = doomed.mentions()
        self._quotes = Quotes(doomed.texts)
        self._blanked: set[int] = set()
        self._origins: dict[int, str] = {}
        self._objects_seen: set[str] = set()
        self._summary = stand_ins.NO_SUMMARY
        self._pieces = 0
        self._lost_pieces: list[int] = []

    def visit(self, record: Record) -> None:
        event, found = record.event, self.found
        if isinstance(event, Loss):
            earlier = enumerate(event.replaced, 1)
            self._drop(record, [part for part, version in earlier if version in found.stand_ins])
            return
        if isinstance(event, RequestSent):
            self._request(record, event)
        elif isinstance(event, RecordedResponse):
            self._response(record, event)
        if isinstance(event, Submitted | CommandRan):
            self._origins[record.version] = record.stream
        for block in files_of(event):
            self._doomed.names.setdefault(block.name, set()).add(block.attachment_id)
            if not self._doomed.objects.isdisjoint(object_ids(block)):
                self._doomed.objects.update(object_ids(block))
        if (left := self._left_of(record)) != event or (left is not event and type(left) is Opaque):
            self._replace(record, left)
        elif isinstance(event, Compacted):
            self._summary = replace(event, usage=None, sources=(record.version,))
        kept = record.version not in self._blanked
        if isinstance(event, AssistantMessage | RecordedResponse) and found.parts and kept:
            found.replies.append(record.version)
        self._objects_seen.update(source for source in event.sources if isinstance(source, str))

    def _left_of(self, record: Record) -> Event:
        event, objects, changed = record.event, self._doomed.objects, self.found.stand_ins
        named = self._named(record)
        if isinstance(event, ItemsAdded):
            if named:
                self._doom_all_of(record)
            return items_without(event, named, self._quotes, objects)
        if not (named or event.sources or changed):
            return event
        carried = {s for s in event.sources if s in objects or s in changed}
        own = {object_id for block in files_of(event) for object_id in object_ids(block)}
        match event:
            case FilesDecided():
                return stand_ins.decided_without(event, objects, changed) if carried else event
            case Compacted() if named or carried or self._mentioned(record):
                # The messages that it replaced come back into view, to be summarised again.
                return self._summary
            case FileDerived() if event.attachment_id in objects or carried:
                objects.update([event.text_id] if event.text_id and not named else ())
                return Opaque()
            case FileStaged() if carried:
                return Opaque()
            case ToolResult() if named or carried:
                if named or carried - (own - self._objects_seen):
                    objects.update(own - self._objects_seen)  # It made these, of what goes.
                files = [b for b in event.attachments if b.attachment_id not in objects]
                self._blanked.add(record.version)
                return replace(event, blocks=(stand_ins.MESSAGE, *files), sources=())
            case UserMessage() | Submitted() | Goal() | CommandRan():
                # A copy loses only what its original lost.
                carried = {s for s in carried if isinstance(s, str) or s in self._blanked}
                if named or carried - own:
                    objects.update(own)
                    origins = [s for s in event.sources if isinstance(s, int) and named]
                    self._doomed.events |= {
                        (self._origins[s], s) for s in origins if s in self._origins
                    }
                    return self._blank(record)
            case RequestSent() | RecordedResponse():
                return replace(event, sources=tuple(s for s in event.sources if s not in carried))
            case _ if named or carried - own:
                return self._blank(record)
        if carried or self._mentioned(record):
            return stand_ins.without(event, objects, self._mentions)
        return event

    def _mentioned(self, record: Record) -> bool:
        return bool(self.found.stand_ins) and self._mentions.maybe_in(record.payload)

    def _blank(self, record: Record) -> Event:
        self._blanked.add(record.version)
        return stand_ins.blank(record.event)

    def _replace(self, record: Record, left: Event) -> None:
        left, payload = _admitted(left)
        if self._mentions.digest_in(payload):  # It is in some field that cannot be edited.
            left, payload = _admitted(self._blank(record))
        if payload != record.stand_in:
            self.found.stand_ins[record.version] = record.type, payload
            self.found.objects.update(objects_of(record))
            self.found.objects_left.update(s for s in left.sources if isinstance(s, str))
            extra = range(len(record.parts)) if type(left) is Opaque else ()
            self._drop(record, sorted({0, *extra}), again=0)

    def _request(self, record: Record, event: RequestSent) -> None:
        lost, named = [], self._new_messages(record) if self._named(record) else ()
        if named or self.found.parts or self._doomed.objects or self._quotes:
            for index, packed in enumerate(record.parts[FIRST_PIECE_PART:]):
                if packed is not None and (index in named or self._carries(packed, event.aside)):
                    lost.append(FIRST_PIECE_PART + index)
                    self._lost_pieces.append(self._pieces + index)
        self._pieces += len(record.parts) - FIRST_PIECE_PART
        if self._meets_lost(event.recipe):
            lost.insert(0, DIGEST_PART)
            self.found.requests.append(record.header.request or 0)
        self._drop(record, lost)

    def _response(self, record: Record, event: RecordedResponse) -> None:
        if (packed := record.parts[BODY_PART]) is None:
            return
        if named := self._named(record):
            self._doom_all_of(record)
        quoting = self._quotes and self._quotes.found_in(
            "\n".join([recorded.text_of_piece(packed), *reasoning_in(record)]),
            recorded.said_in(record),
        )
        if named or quoting or not self._doomed.objects.isdisjoint(objects_of(record)):
            self._blanked.add(record.version)
            self._drop(record, [BODY_PART])

    def _new_messages(self, record: Record) -> set[int]:
        """The pieces that a recorded request adds to the talk: all, if none can be made out."""
        texts = [recorded.text_of_piece(p or b"") for p in record.parts[FIRST_PIECE_PART:]]
        said = [
            [one for one in found if one.role in ("user", "tool", "assistant")]
            for found in recorded.said_by_piece(record)
        ]
        chosen = {index for index, found in enumerate(said) if found}
        if not (chosen or record.erased_by):
            chosen = set(range(len(texts)))
        for index in chosen:
            self._doom(said[index], recorded.files_in(texts[index]))
        return chosen

    def _doom_all_of(self, record: Record) -> None:
        self._doom(recorded.said_in(record), objects_of(record))
        self._doomed.texts |= reasoning_in(record)

    def _doom(self, said: list[Said], objects: list[str]) -> None:
        self._doomed.texts |= texts_of(said)
        self._doomed.objects.update(objects)

    def _named(self, record: Record) -> bool:
        return (record.stream, record.version) in self._doomed.events

    def _carries(self, packed: bytes, is_recorded: bool) -> bool:
        piece = unpack_piece(packed)
        embedded = (segment.object for segment in piece.segments if isinstance(segment, Embed))
        text = recorded.text_of(piece.segments) if is_recorded and self._quotes else ""
        return (
            any(source in self.found.stand_ins for source in piece.sources)
            or not self._doomed.objects.isdisjoint(embedded)
            or self._meets_lost(piece.runs)
            or self._mentions.digest_in(packed)
            or bool(text and self._quotes.found_in(text, recorded.in_request(text)))
        )

    def _meets_lost(self, runs: Iterable[Run]) -> bool:
        lost = self._lost_pieces
        return any(bisect_left(lost, at) < bisect_left(lost, at + count) for at, count in runs)

    def _drop(self, record: Record, parts: Iterable[int], again: int | None = None) -> None:
        """`again` is named even if it has gone already, as its stand-in is being replaced."""
        for part in parts:
            if record.parts[part] is not None or part == again:
                self.found.parts.append((record.version, part))
                self.found.owners[record.version] = record.stream


def by_stream(traces: Iterable[Trace]) -> dict[str, dict[int, set[int]]]:
    """The parts to drop from each version of each stream."""
    parts: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for found in traces:
        for version, part in found.parts:
            parts[found.owners[version]][version].add(part)
    return parts


def is_erasable(record: Record) -> bool:
    """Whether it can be named for erasure by itself."""
    ours = Message | Submitted | CommandRan | Compacted | Opaque
    return isinstance(record.event, ours | RecordedRequest | RecordedResponse | ItemsAdded)


def files_in(record: Record) -> Iterator[tuple[str, set[str]]]:
    """Each object that it attaches, and what a user may call it."""
    for block in files_of(record.event):
        path = file_path(block.attachment_id, block.name)
        yield block.attachment_id, {block.name, path, *object_ids(block)}
    if isinstance(record.event, RecordedRequest | RecordedResponse | ItemsAdded):
        yield from ((object_id, {object_id}) for object_id in objects_of(record))
        for said in recorded.said_in(record) if record.event.sources else ():
            inline = (b for b in said.blocks if isinstance(b, recorded.InlineFile) and b.name)
            yield from ((file.attachment_id, {file.name}) for file in inline)


def _admitted(event: Event) -> tuple[Event, bytes]:
    return (event, NOTHING) if type(event) is Opaque else payloads.admit(event)


def files_of(event: Event) -> list[Attachment]:
    if isinstance(event, FileStaged):
        return [event.block]
    return event.attachments if isinstance(event, WithBlocks) else []

"""Turn recipes back into bytes."""

from collections import OrderedDict
from collections.abc import Iterator

from turnlog.attachments.objects import Contents, read
from turnlog.errors import DamageError
from turnlog.projections.recipes import FIRST_PIECE_PART, Piece, unpack_piece
from turnlog.sessions.blocks import Embed
from turnlog.sessions.events import RequestSent, Run, WithBlocks
from turnlog.sessions.history import History
from turnlog.sessions.recorded_events import RecordedRequest
from turnlog.sessions.records import Record

MAX_BODY_BYTES = 2**32
MAX_SEGMENTS = 2**23

_KEPT_BYTES = 64 * 2**20
_REREAD_EVENTS = 256
_DEEPEST = 16


def is_request(record: Record) -> bool:
    """By its type, since its payload may be gone."""
    return record.type in (RequestSent.type, RecordedRequest.type)


class Room:
    """What is left of one body, however often a forged recipe repeats itself."""

    def __init__(self, length: int = MAX_BODY_BYTES) -> None:
        self.bytes, self.segments = length, MAX_SEGMENTS


class Pieces:
    """The pieces of one history. Give it each record in turn.

    It keeps the latest payloads for slices to be cut from, and rereads older ones.
    """

    def __init__(self, history: History, objects: Contents) -> None:
        self._history = history
        self._objects = objects
        self._pieces: list[bytes | None] = []
        self._payloads: OrderedDict[int, bytes] = OrderedDict()
        self._kept = 0
        self._version = 0

    def branch(self, history: History) -> "Pieces":
        """For a fork that is made at the last record."""
        twin = Pieces(history, self._objects)
        twin._pieces, twin._version = self._pieces.copy(), self._version
        return twin

    def add(self, record: Record) -> None:
        self._version = record.version
        if is_request(record):
            self._pieces += record.parts[FIRST_PIECE_PART:]
        elif not record.event.aside or isinstance(record.event, WithBlocks):
            self._keep(record)

    def piece(self, number: int) -> Piece:
        if number >= len(self._pieces):
            raise DamageError("recipe", f"there is no piece {number}", self._version)
        if (packed := self._pieces[number]) is None:
            detail = f"piece {number} is gone, and no erasure names it"
            raise DamageError("payload", detail, self._version)
        try:
            return unpack_piece(packed)
        except (ValueError, RecursionError) as error:
            detail = f"piece {number} is unreadable: {error}"
            raise DamageError("recipe", detail, self._version) from error

    def expand(self, run: Run, room: Room) -> Iterator[bytes]:
        for data in self._expand(run, 0):
            room.bytes -= len(data)
            room.segments -= 1
            if room.bytes < 0:
                raise DamageError("recipe", "it is longer than its stated length", self._version)
            if room.segments < 0:
                raise DamageError("recipe", f"it has over {MAX_SEGMENTS:,} segments", self._version)
            yield data

    def length(self, number: int) -> int:
        return sum(map(len, self.expand((number, 1), Room())))

    def _expand(self, run: Run, depth: int) -> Iterator[bytes]:
        for number in range(run[0], sum(run)):
            for segment in (piece := self.piece(number)).segments:
                if isinstance(segment, bytes):
                    yield segment
                elif isinstance(segment, Embed):
                    yield segment.encode(read(self._objects, segment.object))
                else:
                    version, offset, length = segment
                    yield self._payload(version)[offset : offset + length]
            for inner in piece.runs:
                if depth == _DEEPEST or sum(inner) > number:
                    raise DamageError("recipe", f"piece {number} is nested wrongly", self._version)
                yield from self._expand(inner, depth + 1)
            if not piece.segments:
                yield b""

    def _payload(self, version: int) -> bytes:
        if version not in self._payloads:
            if not 0 < version <= self._version:
                raise DamageError("recipe", f"it quotes event {version}", self._version)
            page = self._history.read(version - 1, min(version + _REREAD_EVENTS, self._version))
            wanted = next(page).part(0)
            for record in page:
                self._keep(record)
            return wanted
        return self._payloads[version]

    def _keep(self, record: Record) -> None:
        if (payload := record.parts[0]) is not None and record.version not in self._payloads:
            self._payloads[record.version] = payload
            self._kept += len(payload)
            while self._kept > _KEPT_BYTES:
                self._kept -= len(self._payloads.popitem(last=False)[1])

"""The fold from events to the next request. Live, resumed and audited sessions all run it.

Each message is rendered once, as it enters the view. That gives its bytes, which join the history,
and its piece, which waits for the next request to store it. So a request costs what is new in it.
"""

from heapq import nlargest
from itertools import groupby

from msgspec import Struct

from turnlog.projections import control, recipes
from turnlog.projections.control import Control
from turnlog.projections.files import Files
from turnlog.projections.recipes import FIRST_PIECE_PART, Chunk, Fragment
from turnlog.projections.seen import NO_REPLY, Media, Seen
from turnlog.projections.view import Reread, View
from turnlog.projections.wire import TAIL, WIRES, Wire
from turnlog.sessions.events import AssistantMessage, RequestSent, Run, Settings, ToolResult
from turnlog.sessions.records import Record

_STRETCHES = 4
_TAIL_PIECE = recipes.piece([TAIL], None, [])


class Plan(Struct, frozen=True):
    """The next request's recipe, and the pieces that it is the first to use."""

    recipe: tuple[Run, ...]
    pieces: list[bytes]
    head: int
    history: tuple[Run, ...]
    tail: int


class Rendered(Struct):
    """The messages of the view so far."""

    since: int = 0
    """The version at which the view last started again."""
    chunks: list[Chunk] = []
    """The latest bytes. Whoever drives the fold may take them away."""
    runs: tuple[Run, ...] = ()
    unsent: list[int | bytes] = []
    """The pieces that follow `runs`: a number for one that is stored, or else the piece."""
    after_reply: bool = True
    calls: int = 0
    results: int = 0
    held: list[Media] = []
    """What the open calls' results hold that only a user message can carry."""
    held_sources: list[int] = []


class Prompt(Struct):
    view: View
    history: Rendered
    control: Control = Control()
    version: int = 0
    url: str = ""
    head: bytes = b""
    head_piece: int | bytes = b""
    tail_piece: int | bytes = _TAIL_PIECE
    next_piece: int = 0

    @property
    def wire(self) -> Wire:
        return WIRES[self.view.provider]

    def apply(self, record: Record, reread: Reread) -> None:
        self.control = control.advance(self.control, record)
        added = self.view.apply(record, reread)
        if self.history.since != self.view.since:
            self.history = Rendered(self.view.since)
        from_nothing = self.history.since and not (self.history.runs or self.history.unsent)
        for seen in added:
            self._render(seen)
        if from_nothing and self.history.unsent:
            self._reuse_pieces(record, reread)
        match event := record.event:
            case RequestSent():
                self._count_pieces(event, record)
            case Settings():
                fragment = self.wire.head(event)
                self.url = self.wire.url(event.base_url)
                self.head = b"".join(c for c in recipes.chunks(fragment) if isinstance(c, bytes))
                self.head_piece = recipes.piece(fragment, record, [record.version])
        self.version = record.version

    def plan(self) -> Plan:
        pieces: list[bytes] = []

        def number(piece: int | bytes) -> int:
            if isinstance(piece, int):
                return piece
            pieces.append(piece)
            return self.next_piece + len(pieces) - 1

        # The tail comes first, so that the history stays one run however long it grows.
        tail, head = number(self.tail_piece), number(self.head_piece)
        history = recipes.joined(
            [*self.history.runs, *((number(p), 1) for p in self.history.unsent)]
        )
        return Plan(
            (*recipes.joined([(head, 1), *history]), (tail, 1)), pieces, head, history, tail
        )

    def _count_pieces(self, request: RequestSent, record: Record) -> None:
        stored = len(record.parts) - FIRST_PIECE_PART
        if request.renderer == self.wire.renderer and record.version > self.view.blind_until:
            plan = self.plan()
            if plan.recipe == request.recipe and len(plan.pieces) == stored:
                self.head_piece, self.tail_piece = plan.head, plan.tail
                self.history.runs, self.history.unsent = plan.history, []
        # Another renderer's pieces are of no use to us, but they take numbers.
        self.next_piece += stored

    def _reuse_pieces(self, record: Record, reread: Reread) -> None:
        """A view that starts again renders most messages as before, so their pieces serve.

        Only the longest stretches are reused, as every later recipe must list each of them.
        """
        window = reread(self.view.window, record.version - 1)
        requests = (earlier for earlier in window if isinstance(earlier.event, RequestSent))
        pieces = [piece for request in requests for piece in request.parts[FIRST_PIECE_PART:]]
        numbers: dict[int | bytes | None, int]
        numbers = {piece: n for n, piece in enumerate(pieces, self.next_piece - len(pieces))}
        unsent = self.history.unsent
        found = [(at, numbers[piece]) for at, piece in enumerate(unsent) if piece in numbers]
        # Within a stretch, the place in the view and the piece's number rise together.
        steps = groupby(enumerate(found), lambda f: (f[1][0] - f[0], f[1][1] - f[0]))
        for stretch in nlargest(_STRETCHES, ([*group] for _, group in steps), key=len):
            for _, (at, number) in stretch:
                unsent[at] = number

    def _render(self, seen: Seen) -> None:
        history, wire = self.history, self.wire

        def add(fragment: Fragment, record: Record | None, sources: list[int]) -> None:
            if history.runs or history.unsent:
                fragment = [b",", *fragment]
            history.chunks += recipes.chunks(fragment)
            history.unsent.append(recipes.piece(fragment, record, sources))

        def add_from_user(fragment: Fragment, record: Record | None, sources: list[int]) -> None:
            if self.view.alternate and not history.after_reply:
                add(wire.message(NO_REPLY, False, False), None, [])
            add(fragment, record, sources)

        is_reply = isinstance(seen.message, AssistantMessage)
        if isinstance(seen.message, AssistantMessage):
            history.calls, history.results = len(seen.message.calls), 0
        is_result = isinstance(seen.message, ToolResult)
        history.results += is_result
        first, last = history.results == 1, history.results == history.calls
        (add if is_reply or is_result else add_from_user)(
            wire.message(seen, first, last), seen.record, seen.sources
        )
        history.after_reply = is_reply
        if is_result and wire.result_media:
            if media := [part for part in seen.parts if isinstance(part, Media)]:
                history.held += media
                history.held_sources += seen.sources
            if history.held and last:
                add_from_user(
                    wire.result_media(history.held), None, sorted(set(history.held_sources))
                )
                history.held, history.held_sources = [], []


def empty_prompt() -> Prompt:
    return Prompt(View(Files()), Rendered())

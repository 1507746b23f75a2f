"""The fold from events to the next request. Live, resumed and audited sessions all run it.

Each message is rendered once, as it enters the view. That gives its bytes, which join the history,
and its piece, which waits for the next request to store it. So a request costs what is new in it.
"""

from collections.abc import Iterator

from msgspec import Struct

from turnlog.projections import chat_completions as wire
from turnlog.projections import recipes
from turnlog.projections.files import Files
from turnlog.projections.recipes import FIRST_PIECE_PART, Chunk, Fragment
from turnlog.projections.view import Document, Reread, Seen, View
from turnlog.sessions.blocks import ImageBlock
from turnlog.sessions.events import AssistantMessage, RequestSent, Run, Settings, ToolResult
from turnlog.sessions.records import Record

_TAIL_PIECE = recipes.piece([wire.TAIL], None, [])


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
    open_calls: int = 0
    held: list[ImageBlock | Document] = []
    """What the open calls' results hold that only a user message can carry."""
    held_sources: list[int] = []


class Prompt(Struct):
    view: View
    history: Rendered
    version: int = 0
    url: str = ""
    head: bytes = b""
    head_piece: int | bytes = b""
    tail_piece: int | bytes = _TAIL_PIECE
    next_piece: int = 0

    def apply(self, record: Record, reread: Reread) -> None:
        stored: dict[bytes | None, int] = {}

        def noting_pieces(after: int, upto: int) -> Iterator[Record]:
            """A view that starts again renders most messages as before, so their pieces serve."""
            if after == 0:
                pieces = (p for r in reread(after, upto) for p in r.parts[FIRST_PIECE_PART:])
                stored.update((piece, number) for number, piece in enumerate(pieces))
            yield from reread(after, upto)

        added = self.view.apply(record, noting_pieces)
        if self.history.since != self.view.since:
            self.history = Rendered(self.view.since)
        for seen in added:
            self._render(seen, stored)
        match event := record.event:
            case RequestSent():
                self._count_pieces(event, record)
            case Settings():
                fragment = wire.head(event)
                self.url = wire.url(event.base_url)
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
        if request.renderer == wire.RENDERER:
            plan = self.plan()
            if plan.recipe == request.recipe and len(plan.pieces) == stored:
                self.head_piece, self.tail_piece = plan.head, plan.tail
                self.history.runs, self.history.unsent = plan.history, []
        # Another renderer's pieces are of no use to us, but they take numbers.
        self.next_piece += stored

    def _render(self, seen: Seen, stored: dict[bytes | None, int]) -> None:
        history = self.history

        def add(fragment: Fragment, record: Record | None, sources: list[int]) -> None:
            if history.runs or history.unsent:
                fragment = [b",", *fragment]
            history.chunks += recipes.chunks(fragment)
            piece = recipes.piece(fragment, record, sources)
            history.unsent.append(stored.get(piece, piece) if stored else piece)

        add(wire.message(seen), seen.record, seen.sources)
        if isinstance(seen.message, AssistantMessage):
            history.open_calls = len(seen.message.calls)
        elif isinstance(seen.message, ToolResult):
            history.open_calls -= 1
            if media := [part for part in seen.parts if isinstance(part, ImageBlock | Document)]:
                history.held += media
                history.held_sources += seen.sources
            if history.held and not history.open_calls:
                add(wire.result_media(history.held), None, sorted(set(history.held_sources)))
                history.held, history.held_sources = [], []


def empty_prompt() -> Prompt:
    return Prompt(View(Files()), Rendered())

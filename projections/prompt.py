"""The fold from events to the next request. Live, resumed and audited sessions all run it.

Each message is rendered once, as it arrives. That gives its bytes, which join the history, and its
piece, which waits for the next request to store it. So a request costs what is new in it.
"""

from collections.abc import Callable, Iterable

from msgspec import Struct

from turnlog.attachments.names import file_path
from turnlog.projections import chat_completions as wire
from turnlog.projections import recipes
from turnlog.projections.recipes import FIRST_PIECE_PART, Chunk, Fragment
from turnlog.projections.view import visible
from turnlog.sessions.blocks import Attachment, FileBlock, ImageBlock
from turnlog.sessions.events import (
    AssistantMessage,
    Message,
    RequestSent,
    Run,
    Settings,
    ToolResult,
)
from turnlog.sessions.records import Record

Reread = Callable[[int, int], Iterable[Record]]
"""Gives the same history again: the events with versions in (after, upto]."""

_TAIL_PIECE = recipes.piece([wire.TAIL], None, [])


class Plan(Struct, frozen=True):
    """The next request's recipe, and the pieces that it is the first to use."""

    recipe: tuple[Run, ...]
    pieces: list[bytes]
    head: int
    history: tuple[Run, ...]
    tail: int


class Rendered(Struct):
    """The messages so far, as the view now gives them."""

    since: int = 0
    """The version at which rendering began, or began again."""
    chunks: list[Chunk] = []
    """The latest bytes. Whoever drives the fold may take them away."""
    runs: tuple[Run, ...] = ()
    unstored: list[bytes] = []
    open_calls: int = 0
    held_images: list[tuple[int, ImageBlock]] = []


class Prompt(Struct):
    history: Rendered
    version: int = 0
    url: str = ""
    has_tools: bool = False
    head: bytes = b""
    head_piece: int | bytes = b""
    """A piece's number once it is stored, and until then the piece."""
    tail_piece: int | bytes = _TAIL_PIECE
    next_piece: int = 0
    files: dict[str, Attachment] = {}
    """Every attachment so far, by its path."""

    def apply(self, record: Record, reread: Reread) -> None:
        match event := record.event:
            case RequestSent():
                self._count_pieces(event, record)
            case Settings():
                self._configure(event, record, reread)
            case _:
                self._render(record)
                if event.sources and isinstance(event, Message):
                    for block in event.attachments:
                        self.files[file_path(block.attachment_id, block.name)] = block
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
        new = (self.next_piece + len(pieces), len(self.history.unstored))
        history = recipes.joined([*self.history.runs, new])
        recipe = (*recipes.joined([(head, 1), *history]), (tail, 1))
        return Plan(recipe, pieces + self.history.unstored, head, history, tail)

    def _count_pieces(self, request: RequestSent, record: Record) -> None:
        stored = len(record.parts) - FIRST_PIECE_PART
        if request.renderer == wire.RENDERER:
            plan = self.plan()
            if plan.recipe == request.recipe and len(plan.pieces) == stored:
                self.head_piece, self.tail_piece = plan.head, plan.tail
                self.history.runs, self.history.unstored = plan.history, []
        # Another renderer's pieces are of no use to us, but they take numbers.
        self.next_piece += stored

    def _configure(self, settings: Settings, record: Record, reread: Reread) -> None:
        handles_change = bool(settings.tools) != self.has_tools
        self.url, self.has_tools = wire.url(settings.base_url), bool(settings.tools)
        fragment = wire.head(settings)
        self.head = b"".join(c for c in recipes.chunks(fragment) if isinstance(c, bytes))
        self.head_piece = recipes.piece(fragment, record, [record.version])
        if handles_change and any(isinstance(file, FileBlock) for file in self.files.values()):
            self.history = Rendered(since=record.version)
            for earlier in reread(0, record.version - 1):
                self._render(earlier)

    def _render(self, record: Record) -> None:
        if (message := visible(record, has_tools=self.has_tools)) is None:
            return
        history = self.history
        self._add(wire.message(message), record, [record.version])
        if isinstance(message, AssistantMessage):
            history.open_calls = len(message.calls)
        elif isinstance(message, ToolResult):
            history.open_calls -= 1
            images = [block for block in message.blocks if isinstance(block, ImageBlock)]
            history.held_images += [(record.version, image) for image in images]
            if history.held_images and not history.open_calls:
                held, history.held_images = history.held_images, []
                fragment = wire.result_images([image for _, image in held])
                self._add(fragment, None, sorted({version for version, _ in held}))

    def _add(self, fragment: Fragment, record: Record | None, sources: list[int]) -> None:
        history = self.history
        if history.runs or history.unstored:
            fragment = [b",", *fragment]
        history.chunks += recipes.chunks(fragment)
        history.unstored.append(recipes.piece(fragment, record, sources))

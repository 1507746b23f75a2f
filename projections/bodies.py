"""The bytes of a live session's requests, and their digests."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

from msgspec import Struct

from turnlog.projections.prompt import Prompt
from turnlog.projections.recipes import Chunk
from turnlog.projections.wire import TAIL
from turnlog.sessions.blocks import Embed


class Block(Struct, frozen=True):
    """A stretch of rendered history that will not change, under a key made from its content."""

    key: bytes
    chunks: Sequence[Chunk | memoryview]


class Bodies:
    """Holds what a prompt has rendered: older history as blocks, the latest in the prompt."""

    def __init__(self, prompt: Prompt, blocks: list[Block]) -> None:
        self.prompt = prompt
        self._blocks = blocks
        self._since = prompt.history.since
        self._embedded: dict[Embed, bytes] = {}
        self._hash = sha256()
        self._hashed = 0
        self._hashed_under = (prompt.head, self._since)

    @property
    def blocks(self) -> list[Block]:
        if self._since != self.prompt.history.since:
            self._since, self._blocks, self._embedded = self.prompt.history.since, [], {}
        return self._blocks

    def body(self, read_object: Callable[[str], bytes]) -> bytes:
        def resolved(chunks: Iterable[Chunk | memoryview]) -> list[bytes | memoryview]:
            return [encoded(c) if isinstance(c, Embed) else c for c in chunks]

        def encoded(reference: Embed) -> bytes:
            if reference not in self._embedded:
                self._embedded[reference] = reference.encode(read_object(reference.object))
            return self._embedded[reference]

        older = resolved([chunk for block in self.blocks for chunk in block.chunks])
        latest = resolved(self.prompt.history.chunks)
        return b"".join([self.prompt.head, *older, *latest, TAIL])

    def digest(self, body: bytes) -> bytes:
        """The SHA-256 of the current body. Only what follows the last one's history is hashed."""
        if self._hashed_under != (under := (self.prompt.head, self.prompt.history.since)):
            self._hash, self._hashed, self._hashed_under = sha256(), 0, under
        end = len(body) - len(TAIL)
        self._hash.update(memoryview(body)[self._hashed : end])
        self._hashed = end
        whole = self._hash.copy()
        whole.update(TAIL)
        return whole.digest()

"""A store's Merkle tree, kept on disk so that a checkpoint costs only the events since the last.

It is derived, and is trusted only where it gives a root that was signed. There is a file for the
leaves, and one for every eighth level above them.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from turnlog import disk
from turnlog.replay.proofs import merkle
from turnlog.replay.proofs.merkle import HASH_BYTES

_HEIGHT = 8
_TILE = 2**_HEIGHT


class Tree:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def subtree(self, start: int, end: int) -> bytes:
        """The hash of leaves [start, end), which must be a node of some tree."""
        height = (end - start).bit_length() - 1
        if (middle := start + 2**height) < end:
            return merkle.parent(self.subtree(start, middle), self.subtree(middle, end))
        tier, rest = divmod(height, _HEIGHT)
        return merkle.root(self.nodes(start >> (tier * _HEIGHT), 2**rest, tier))

    def nodes(self, first: int, number: int, tier: int = 0) -> list[bytes]:
        data = b""
        with suppress(FileNotFoundError), self._file(tier).open("rb") as file:
            file.seek(first * HASH_BYTES)
            data = file.read(number * HASH_BYTES)
        return [data[at : at + HASH_BYTES] for at in range(0, len(data), HASH_BYTES)]

    def grow(self, size: int, leaves: Iterable[bytes]) -> None:
        """Keep the first `size` leaves, and add these."""
        with disk.writing(self._folder):
            disk.make_folder(self._folder)
            for tier in count():
                with self._file(tier).open("ab") as file:
                    file.seek(file.truncate(size * HASH_BYTES))
                    file.writelines(leaves)
                    tiles = file.tell() // HASH_BYTES // _TILE
                if not tiles:
                    return
                size //= _TILE
                leaves = [
                    merkle.root(self.nodes(tile * _TILE, _TILE, tier))
                    for tile in range(size, tiles)
                ]

    def _file(self, tier: int) -> Path:
        return self._folder / str(tier)

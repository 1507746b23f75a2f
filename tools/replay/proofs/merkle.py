"""The Merkle tree of RFC 9162, whose leaves are the hashes of a store's events in order.

It is built level by level: neighbours pair up, and an odd one at the end moves up as it is. That
gives the same tree as the RFC's recursion.
"""

from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import islice

HASH_BYTES = 32

_BATCH = 2**14  # A power of two, so that each full batch is a whole subtree.


def leaf(data: bytes) -> bytes:
    return sha256(b"\0" + data).digest()


def parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def root(nodes: Iterable[bytes]) -> bytes:
    """Of the tree over these nodes, in bounded memory."""
    stream = iter(nodes)
    tops = [_top(batch) for batch in iter(lambda: list(islice(stream, _BATCH)), [])]
    return _top(tops) if tops else sha256().digest()


def climb(size: int, leaves: dict[int, bytes], other: Callable[[int, int], bytes]) -> bytes:
    """The root, from some leaves by index. `other` gives the hash of leaves [start, end).

    What it is asked for, in order, is the proof. For one leaf that is the RFC's inclusion path.
    """
    nodes, span = dict(sorted(leaves.items())), 1
    while span < size:
        above = {}
        for index, node in nodes.items():
            if index % 2 and index - 1 in nodes:
                continue
            sibling = index ^ 1
            if (start := sibling * span) < size:
                found = nodes.get(sibling) or other(start, min(start + span, size))
                node = parent(found, node) if index % 2 else parent(node, found)
            above[index // 2] = node
        nodes, span = above, 2 * span
    return nodes[0]


def proves(size: int, leaves: dict[int, bytes], proof: bytes, expected: bytes) -> bool:
    if not leaves or not 0 <= min(leaves) <= max(leaves) < size:
        return False
    hashes = (proof[at : at + HASH_BYTES] for at in range(0, len(proof), HASH_BYTES))
    # A proof that runs out goes on with a value that cannot lead to the root.
    found = climb(size, leaves, lambda *_: next(hashes, b"short"))
    return found == expected and next(hashes, None) is None


def _top(nodes: list[bytes]) -> bytes:
    while len(nodes) > 1:
        nodes = [*map(parent, nodes[::2], nodes[1::2]), *nodes[len(nodes) & ~1 :]]
    return nodes[0]

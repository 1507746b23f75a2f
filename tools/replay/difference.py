"""Where two request bodies first differ, in words that a person can use."""

from typing import Any

import msgspec
from msgspec import Struct

_CONTEXT = 60
_ABSENT: Any = object()
_parse = msgspec.json.Decoder(float_hook=msgspec.Raw).decode  # Numbers keep their spelling.


class Difference(Struct, frozen=True):
    shared_bytes: int
    path: str
    """A place in the JSON, such as `messages[3].content`, or `body` if there is no telling."""
    before: str | None
    after: str | None
    """Excerpts from around the difference. None where that body has nothing."""

    def lines(self) -> list[str]:
        return [
            f"First difference: {self.path}, byte {self.shared_bytes:,}",
            f"  - {self.before or '(nothing)'}",
            f"  + {self.after or '(nothing)'}",
        ]


def difference(old: bytes, new: bytes) -> Difference:
    shared = shared_length(old, new)
    try:
        path, *values = _first_difference(_parse(old), _parse(new))
        texts = ["" if v is _ABSENT else msgspec.json.encode(v).decode() for v in values]
    except (ValueError, RecursionError):
        path = ""
    if not path:  # They are not JSON, or differ only in how it is spelt.
        start, end = max(0, shared - 2 * _CONTEXT), shared + 4 * _CONTEXT
        texts = [body[start:end].decode(errors="backslashreplace") for body in (old, new)]
    return Difference(shared, path or "body", *_excerpts(texts))


def _first_difference(a: Any, b: Any, path: str = "") -> tuple[str, Any, Any]:
    """Descend to the first values that differ. The order of keys counts, as it does for bytes."""
    if isinstance(a, dict) and isinstance(b, dict):
        for key_a, key_b in zip([*a, None], [*b, None], strict=False):
            key = key_a if key_b is None or key_a not in (*b, None) else key_b
            pair = a.get(key, _ABSENT), b.get(key, _ABSENT)
            if key is not None and (key_a != key_b or not _same(*pair)):
                return _first_difference(*pair, f"{path}.{key}".removeprefix("."))
    if isinstance(a, list) and isinstance(b, list):
        for index, pair in enumerate(zip([*a, _ABSENT], [*b, _ABSENT], strict=False)):
            if not _same(*pair):
                return _first_difference(*pair, f"{path}[{index}]")
    return path, a, b


def _same(a: Any, b: Any) -> bool:
    return a is b or (a == b and msgspec.json.encode(a) == msgspec.json.encode(b))


def _excerpts(texts: list[str]) -> tuple[str | None, str | None]:
    start = max(0, shared_length(*texts) - _CONTEXT)
    end = start + 3 * _CONTEXT
    before, after = (
        "…" * (start > 0) + text[start:end] + "…" * (len(text) > end) if text else None
        for text in texts
    )
    return before, after


def shared_length(a: bytes | str, b: bytes | str) -> int:
    shared, step = 0, 2**16
    limit = min(len(a), len(b))
    while step:
        if shared + step <= limit and a[shared : shared + step] == b[shared : shared + step]:
            shared += step
        else:
            step //= 2
    return shared

"""Where two requests first differ, and which event is to blame: the way to find a cache miss."""

import re
from typing import Any, Literal

import msgspec
from msgspec import Struct

from turnlog.attachments.objects import Objects
from turnlog.replay.pieces import Pieces
from turnlog.replay.requests import Rebuilt, rebuild
from turnlog.sessions.events import Settings
from turnlog.sessions.history import History

_CONTEXT = 60
_SETTINGS = {"url": "base_url", "model": "model", "tools": "tools", "messages": "system"}
_ABSENT: Any = object()


class Cause(Struct, frozen=True):
    version: int
    type: str
    reason: str


class Diff(Struct, frozen=True):
    """How the later of two requests stands to the earlier."""

    earlier: int
    later: int
    relation: Literal["same", "extends", "breaks"]
    """`extends` means that it only adds messages, so a provider's cache holds."""
    shared_bytes: int
    path: str | None = None
    """The first difference: `url`, or a place in the JSON such as `messages[3].content`."""
    before: str | None = None
    after: str | None = None
    """Excerpts from around the difference. None where that request has nothing."""
    cause: Cause | None = None
    """The event that broke the prefix, or else the first one that was added."""


def diff(history: History, objects: Objects, first: int, second: int) -> Diff:
    numbers = sorted((first, second))
    (old, new), pieces = rebuild(history, objects, *numbers)
    a, b = old.request, new.request
    shared = _shared_length(a.body, b.body)
    if a.url != b.url and shared >= _history_end(old, pieces):
        cause = _cause(history, old, new, pieces, 0, "url")
        return Diff(a.number, b.number, "breaks", shared, "url", a.url, b.url, cause)
    if a.body == b.body:
        return Diff(a.number, b.number, "same", shared)
    path, before, after = _first_difference(*(msgspec.json.decode(r.body) for r in (a, b)))
    relation: Literal["extends", "breaks"]
    relation = "extends" if shared >= _history_end(old, pieces) else "breaks"
    cause = _cause(history, old, new, pieces, shared, path)
    return Diff(a.number, b.number, relation, shared, path, *_excerpts(before, after), cause)


def _history_end(sent: Rebuilt, pieces: Pieces) -> int:
    """The length of a body without its last piece, which only closes the brackets."""
    return sent.event.length - sum(map(len, pieces.expand((sum(sent.event.recipe[-1]) - 1, 1))))


def _cause(
    history: History, old: Rebuilt, new: Rebuilt, pieces: Pieces, at: int, path: str
) -> Cause | None:
    """The event that the later body carries at byte `at`, if it is new since the earlier one."""
    sources: list[int] = []
    for number in (n for first, count in new.event.recipe for n in range(first, first + count)):
        at -= sum(map(len, pieces.expand((number, 1))))
        if at < 0:
            sources = [v for v in pieces.piece(number).sources if v > old.version]
            break
    if not sources:
        return None
    record = history.record(sources[0])
    if not isinstance(latest := record.event, Settings):
        return Cause(record.version, record.type, "")
    # Of several changes of settings, blame the one that gave the differing field its value.
    field = _SETTINGS.get(re.split(r"[.\[]", path)[0], "options")
    return next(
        Cause(r.version, r.type, r.event.reason)
        for r in history.read(old.version, record.version)
        if isinstance(r.event, Settings) and getattr(r.event, field) == getattr(latest, field)
    )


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


def _excerpts(a: Any, b: Any) -> tuple[str | None, str | None]:
    texts = ["" if value is _ABSENT else msgspec.json.encode(value).decode() for value in (a, b)]
    start = max(0, _shared_length(*texts) - _CONTEXT)
    end = start + 3 * _CONTEXT
    before, after = (
        "…" * (start > 0) + text[start:end] + "…" * (len(text) > end) if text else None
        for text in texts
    )
    return before, after


def _shared_length(a: bytes | str, b: bytes | str) -> int:
    shared, step = 0, 2**16
    limit = min(len(a), len(b))
    while step:
        if shared + step <= limit and a[shared : shared + step] == b[shared : shared + step]:
            shared += step
        else:
            step //= 2
    return shared

"""The fields by which a request refers to something that only the provider has."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_OF_THE_BODY = ("previous_response_id", "conversation", "cachedContent", "container")
_ANYWHERE = ("file_id", "file_ids", "fileUri", "file_uri", "vector_store_ids")
_PROGRAMS_OWN = {"parameters", "input_schema", "schema", "properties", "metadata", "args"}
_PROGRAMS_OWN |= {"response"}
_HINT = re.compile(b'"(?:%b|item_reference|prompt)"' % "|".join(_OF_THE_BODY + _ANYWHERE).encode())


def remote_state(body: bytes) -> tuple[str, ...]:
    """Names in text, in a tool's schema, or in its arguments or result do not count."""
    with suppress(ValueError, RecursionError):
        if _HINT.search(body) and isinstance(fields := json.loads(body), dict):
            names = [name for name in _OF_THE_BODY if fields.get(name)]
            names += ["prompt"] if isinstance(fields.get("prompt"), dict) else []
            return tuple(dict.fromkeys([*names, *_within(fields)]))
    return ()


def _within(value: Any) -> Iterator[str]:
    match value:
        case list():
            for element in value:
                yield from _within(element)
        case {"type": "item_reference"}:
            yield "item_reference"
        case {"type": "tool_use"}:
            pass
        case dict():
            yield from (name for name in _ANYWHERE if value.get(name))
            yield from _within([v for name, v in value.items() if name not in _PROGRAMS_OWN])

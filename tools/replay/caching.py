"""Whether another program's request keeps the prefix that a provider has cached of an earlier one.

Providers cache in the order of model, tools, system prompt and messages, whatever the order of the
body's fields. Moving Anthropic's `cache_control` marks changes nothing.
"""

import json
from contextlib import suppress
from typing import Any

from turnlog.replay.difference import Difference, difference

_PREFIX = {
    "model": "the model",
    "tools": "the tools",
    "tool_choice": "the choice of tools",
    "toolConfig": "the choice of tools",
    "response_format": "the response format",
    "system": "the system prompt",
    "instructions": "the system prompt",
    "systemInstruction": "the system prompt",
    "thinking": "the thinking settings",
    "prompt_cache_key": "the cache key",
}
_HISTORIES = ("messages", "input", "contents")


def cache_break(old: bytes, new: bytes) -> tuple[str, Difference]:
    """What broke the prefix, or "" if nothing did, and the first difference that bears on it."""
    with suppress(ValueError, RecursionError, AttributeError, StopIteration, TypeError):
        a, b = (json.loads(body, object_hook=_unmarked) for body in (old, new))
        name = next(name for name in _HISTORIES if name in a and name in b)
        for field, words in _PREFIX.items():
            if a.get(field) != b.get(field):
                return words, _within(field, a, b)
        # Where the provider keeps the history, each request has only what is new.
        if a[name] == b[name] or b.get("previous_response_id") or b.get("conversation"):
            return "", difference(old, new)
        return _change(a[name], b[name]), _within(name, a, b)
    return "the body", difference(old, new)


def _change(old: Any, new: Any) -> str:
    if not (isinstance(old, list) and isinstance(new, list)):
        return "" if str(new).startswith(str(old)) else "the input"
    if new[: len(old)] == old:
        return ""
    at = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(new))
    if isinstance(old[at], dict) and old[at].get("role") in ("system", "developer"):
        return "the system prompt"
    dropped = at == len(new) or new[at] in old[at:]
    return f"the history: it {'dropped' if dropped else 'rewrote'} message {at}"


def _unmarked(fields: dict[str, Any]) -> dict[str, Any]:
    """To carry a mark, a string of content is spelt as a list of one text."""
    fields.pop("cache_control", None)
    for name in ("content", "system"):
        match fields.get(name):
            case [{"type": "text", "text": str(text), **rest}] if not rest:
                fields[name] = text
    return fields


def _within(field: str, *bodies: dict[str, Any]) -> Difference:
    parts = ({field: body[field]} if field in body else {} for body in bodies)
    return difference(*(json.dumps(part).encode() for part in parts))

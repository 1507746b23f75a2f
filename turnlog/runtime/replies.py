"""Read a Chat Completions reply, streamed or whole, into an `AssistantMessage`. No I/O."""

import json
from typing import Any

from msgspec import Raw

from turnlog.errors import ProviderError
from turnlog.sessions.blocks import TextBlock, ToolCall
from turnlog.sessions.events import AssistantMessage, Finish, Usage
from turnlog.sessions.payloads import to_json, well_formed

_CUT_SHORT: dict[str, Finish] = {"length": "length", "content_filter": "filtered"}
# Servers repeat these in later deltas. Every other string is a fragment to be joined.
_REPEATED = {"role", "id", "type", "name", "format"}

# Unlike msgspec, this takes half of a surrogate pair, which is how some servers split an emoji.
# Numbers with a fraction keep their spelling.
_loads = json.JSONDecoder(parse_float=lambda text: Raw(text), parse_constant=lambda _: None).decode


class _Fragments(list[str]):
    """A string that is still arriving."""


class Reply:
    """Feed it each JSON document of a reply, in order."""

    def __init__(self) -> None:
        self._message: dict[str, Any] = {}
        self._calls: list[dict[str, Any]] = []
        self._calls_by_index: dict[int, dict[str, Any]] = {}
        self._usage: Usage | None = None
        self._finish: str | None = None

    def feed(self, document: str) -> str:
        """Returns the text that this document adds."""
        try:
            chunk = _loads(document)
            if chunk.get("error"):
                raise ProviderError(f"the provider reported an error: {error_message(document)}")
            if usage := chunk.get("usage"):
                cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
                counts = usage.get("prompt_tokens"), usage.get("completion_tokens"), cached
                self._usage = Usage(*(n if isinstance(n, int) and n > 0 else 0 for n in counts))
            choices = [c for c in chunk.get("choices") or () if not c.get("index")]
            return "".join([self._choice(choice) for choice in choices])
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            detail = f"the reply is not in the Chat Completions format: {document[:200]!r}"
            raise ProviderError(detail) from error

    def finished(self) -> AssistantMessage:
        if self._finish is None:
            raise ProviderError("the reply stopped before it was complete")
        if self._finish == "error":
            raise ProviderError("the provider ended the reply with an error")
        return self._assemble(_CUT_SHORT.get(self._finish, "stop"))

    def so_far(self) -> AssistantMessage | None:
        """What arrived of a reply that did not finish, if anything did."""
        message = self._assemble("interrupted")
        return message if message.blocks or message.extra else None

    def _choice(self, choice: dict[str, Any]) -> str:
        whole = "delta" not in choice and "message" in choice
        delta = choice["message"] if whole else choice.get("delta") or {}
        self._finish = str(choice.get("finish_reason") or "") or ("stop" if whole else self._finish)
        for call in delta.pop("tool_calls", None) or ():
            function = call.get("function") or {}
            if not isinstance(function.get("arguments") or "", str):  # Some servers parse them.
                function["arguments"] = to_json(function["arguments"]).decode()
            _merge(
                self._call_for(call.pop("index", None), call.get("id"), function.get("name")), call
            )
        text = (delta.pop("content", None) or "") + (delta.pop("refusal", None) or "")
        _merge(self._message, {**delta, "content": text})
        return "".join(text)

    def _call_for(self, index: int | None, call_id: str | None, name: str | None) -> dict[str, Any]:
        """Some servers give no index, or the same one to all. An id or a name starts a call."""
        call = self._calls_by_index.get(index or 0)
        if call is None or (
            call.get("id") not in (None, call_id) if call_id else index is None and name
        ):
            call = self._calls_by_index[index or 0] = {}
            self._calls.append(call)
        return call

    def _assemble(self, finish: Finish) -> AssistantMessage:
        message = _settled(self._message)
        text = well_formed(message.pop("content", ""))
        calls: dict[str, ToolCall] = {}
        for position, call in enumerate(_settled(self._calls)):
            call_id, function = well_formed(str(call.pop("id", ""))), call.pop("function", {})
            while not call_id or call_id in calls:  # A result needs an id of its own to answer.
                call_id = f"{call_id or 'call'}_{position}"
            name, arguments = function.get("name") or "unnamed", function.get("arguments") or ""
            calls[call_id] = ToolCall(
                call_id, well_formed(str(name)), well_formed(arguments), _raw(call, "type")
            )
        blocks: list[TextBlock | ToolCall] = [TextBlock(text)] if text else []
        blocks += calls.values()
        return AssistantMessage(tuple(blocks), finish, self._usage, _raw(message, "role"))


def read_reply(body: bytes | str) -> AssistantMessage:
    """The message in a Chat Completions response that was not streamed."""
    reply = Reply()
    reply.feed(body if isinstance(body, str) else body.decode(errors="replace"))
    return reply.finished()


def error_message(body: str) -> str:
    """The sentence in an error body, or else the body."""
    try:
        error = _loads(body)
        error = error[0] if isinstance(error, list) else error
        error = error.get("error", error)
        return str(error if isinstance(error, str) else error["message"])
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        return body.strip()


def _merge(into: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        old = into.get(key)
        if value is None or (key in _REPEATED and old):
            continue
        if isinstance(value, str) and key not in _REPEATED:
            into[key] = old if isinstance(old, _Fragments) else _Fragments()
            into[key].append(value)
        elif isinstance(value, dict) and (key == "function" or isinstance(old, dict)):
            _merge(into.setdefault(key, {}), value)
        elif isinstance(value, dict):
            into[key] = _begun(value)
        elif isinstance(value, list):
            into[key] = old if type(old) is list else []
            for item in value:
                _merge_item(into[key], item)
        elif key == "function":
            raise TypeError("a call's function is not an object")
        else:
            into[key] = value


def _merge_item(items: list[Any], item: Any) -> None:
    """An item continues the last one if it has the same index and type, and is new otherwise."""
    if isinstance(item, dict) and "index" in item and items and isinstance(items[-1], dict):
        last = items[-1]
        if (last.get("index"), last.get("type")) == (item["index"], item.get("type")):
            return _merge(last, item)
    return items.append(_begun(item) if isinstance(item, dict) else item)


def _begun(value: dict[str, Any]) -> dict[str, Any]:
    """The first sight of a provider's own object, whose nulls and key order are kept."""
    begun = dict.fromkeys(value)
    _merge(begun, value)
    return begun


def _settled(value: Any) -> Any:
    match value:
        case _Fragments():
            return "".join(value)
        case list():
            return [_settled(item) for item in value]
        case dict():
            return {key: _settled(item) for key, item in value.items()}
    return value


def _raw(fields: dict[str, Any], ours: str) -> dict[str, Raw]:
    return {key: Raw(to_json(value)) for key, value in fields.items() if key != ours}

"""Read a reply in the Chat Completions format."""

from typing import Any

from turnlog.errors import ProviderError
from turnlog.projections.replies.reply import Json, Reply, raw_fields
from turnlog.sessions.blocks import TextBlock, ToolCall
from turnlog.sessions.events import AssistantMessage, Finish
from turnlog.sessions.payloads import to_json, well_formed

_CUT_SHORT: dict[str, Finish] = {"length": "length", "content_filter": "filtered"}
# Servers repeat these in later deltas. Every other string is a fragment to be joined.
_REPEATED = {"role", "id", "type", "name", "format"}


class _Fragments(list[str]):
    """A string that is still arriving."""


class ChatReply(Reply):
    format_name = "Chat Completions"

    def __init__(self) -> None:
        super().__init__()
        self._fields: Json = {}
        self._calls: list[Json] = []
        self._calls_by_index: dict[int, Json] = {}

    def _read(self, document: Json) -> str:
        if usage := document.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            self._count(usage.get("prompt_tokens"), usage.get("completion_tokens"), cached)
        return "".join(
            [self._choice(c) for c in document.get("choices") or () if not c.get("index")]
        )

    def _choice(self, choice: Json) -> str:
        whole = "delta" not in choice and "message" in choice
        delta = choice["message"] if whole else choice.get("delta") or {}
        if (reason := choice.get("finish_reason")) == "error":
            raise ProviderError("the provider ended the reply with an error", passing=True)
        if reason or whole:
            self.finish = _CUT_SHORT.get(reason or "", "stop")
        for call in delta.pop("tool_calls", None) or ():
            function = call.get("function") or {}
            if not isinstance(function.get("arguments") or "", str):  # Some servers parse them.
                function["arguments"] = to_json(function["arguments"]).decode()
            _merge(
                self._call_for(call.pop("index", None), call.get("id"), function.get("name")), call
            )
        if isinstance(text := delta.pop("content", None) or "", list):  # Some servers send parts.
            text = "".join(part.get("text") or "" for part in text)
        text += delta.pop("refusal", None) or ""
        _merge(self._fields, {**delta, "content": text})
        return "".join(text)

    def _call_for(self, index: int | None, call_id: str | None, name: str | None) -> Json:
        """Some servers give no index, or the same one to all. An id or a name starts a call."""
        call = self._calls_by_index.get(index or 0)
        if call is None or (
            call.get("id") not in (None, call_id) if call_id else index is None and name
        ):
            call = self._calls_by_index[index or 0] = {}
            self._calls.append(call)
        return call

    def _assemble(self, finish: Finish) -> AssistantMessage:
        message = _settled(self._fields)
        text = well_formed(message.pop("content", ""))
        blocks: list[TextBlock | ToolCall] = [TextBlock(text)] if text else []
        for call in _settled(self._calls):
            function, extra = call.get("function") or {}, raw_fields(call, "id", "type", "function")
            arguments = function.get("arguments") or ""
            blocks.append(self._call(call.get("id"), function.get("name"), arguments, extra))
        return AssistantMessage(tuple(blocks), finish, self.usage, raw_fields(message, "role"))


def _merge(into: Json, delta: Json) -> None:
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


def _begun(value: Json) -> Json:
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

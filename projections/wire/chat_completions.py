"""OpenAI's Chat Completions, which most other servers speak too."""

from collections.abc import Sequence

from turnlog.projections.seen import Document, Media, Part, Seen
from turnlog.projections.wire import format as json
from turnlog.projections.wire.format import Json, Wire, encode
from turnlog.sessions.blocks import TextBlock, ToolCall
from turnlog.sessions.events import AssistantMessage, Settings, ToolResult


def _head(settings: Settings) -> Json:
    usage = {"include_usage": True} if settings.options.get("stream", True) else None
    system: Json = [b'{"role":"system","content":', json.quoted(settings.system), b"},"]
    return [
        json.opening(settings, stream=True, stream_options=usage),
        *json.tools(settings, b'{"type":"function","function":{', b"parameters", b"}}"),
        b',"messages":[',
        *(system if settings.system else ()),
    ]


def _message(seen: Seen, _first: bool, _last: bool) -> Json:
    match said := seen.message:
        case AssistantMessage():
            text = json.string(seen.parts) if seen.parts else [b"null"]
            calls: Json = (
                [b',"tool_calls":', *json.array(map(_call, said.calls))] if said.calls else []
            )
            extra = json.extra(said.extra, "role", "content", "tool_calls")
            return [b'{"role":"assistant","content":', *text, *calls, *extra, b"}"]
        case ToolResult():
            start = b'{"role":"tool","tool_call_id":%b,"content":' % encode(said.call_id)
            return [start, *json.string(seen.parts), b"}"]
    return _user(seen.parts)


def _user(parts: Sequence[Part]) -> Json:
    return [b'{"role":"user","content":', *json.content(parts, b"text", _media), b"}"]


def _result_media(media: Sequence[Media]) -> Json:
    return _user([TextBlock("[From the tool results above.]"), *media])


def _media(media: Media) -> Json:
    if isinstance(media, Document):
        start = b'{"type":"file","file":{"filename":%b,"file_data":' % encode(media.name)
        return [start, *json.data_url(media), b"}}"]
    return [b'{"type":"image_url","image_url":{"url":', *json.data_url(media), b"}}"]


def _call(call: ToolCall) -> Json:
    return [
        b'{"id":%b,"type":"function",' % encode(call.id),
        b'"function":{"name":%b,"arguments":' % encode(call.name),
        json.quoted(json.arguments(call)),
        b"}",
        *json.extra(call.extra, "id", "type", "function"),
        b"}",
    ]


WIRE = Wire("openai-chat/1", "/chat/completions", _head, _message, _result_media)

"""The model's view as an OpenAI Chat Completions body.

A body is `head`, then the messages with commas between them, then `TAIL`. Change `RENDERER` with
any change to these bytes or to the way that they are split into pieces.
"""

from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw

from turnlog.projections.recipes import Embed, Fragment, Quote
from turnlog.projections.view import Document, FileText, Part, Seen
from turnlog.sessions.blocks import ImageBlock, TextBlock, ToolCall
from turnlog.sessions.events import AssistantMessage, Settings, ToolResult

RENDERER = "openai-chat/1"
TAIL = b"]}"

_Parts = list[bytes | Quote | Embed]
_json = msgspec.json.Encoder().encode
_json_object = msgspec.json.Decoder(dict[str, Raw]).decode


def url(base_url: str) -> str:
    parts = urlsplit(base_url)
    return parts._replace(path=parts.path.rstrip("/") + "/chat/completions").geturl()


def head(settings: Settings) -> Fragment:
    fields: dict[str, object] = {"model": settings.model, "stream": True}
    if settings.options.get("stream", True):
        fields["stream_options"] = {"include_usage": True}
    fields = {key: value for key, value in (fields | settings.options).items() if value is not None}
    parts: _Parts = [_json(fields)[:-1]]
    for index, tool in enumerate(settings.tools):
        parts += [
            b"," if index else b',"tools":[',
            b'{"type":"function","function":{"name":%b,"description":' % _json(tool.name),
            Quote(_json(tool.description)),
            b',"parameters":',
            Quote(_json(tool.parameters)),
            b"}}",
        ]
    parts.append(b'],"messages":[' if settings.tools else b',"messages":[')
    if settings.system:
        parts += [b'{"role":"system","content":', Quote(_json(settings.system)), b"},"]
    return parts


def message(seen: Seen) -> Fragment:
    match said := seen.message:
        case AssistantMessage():
            return _assistant(said, seen.parts)
        case ToolResult():
            start = b'{"role":"tool","tool_call_id":%b,"content":' % _json(said.call_id)
            return [start, *_string(seen.parts), b"}"]
    return _user(seen.parts)


def result_media(media: Sequence[ImageBlock | Document]) -> Fragment:
    """Tool messages hold only text, so the rest follows the last result as a user message."""
    return _user([TextBlock("[From the tool results above.]"), *media])


def _user(content: Sequence[Part]) -> Fragment:
    if not any(isinstance(part, ImageBlock | Document) for part in content):
        return [
            b'{"role":"user","content":',
            *_string(content),
            b"}",
        ]  # All that some servers take.
    parts: _Parts = []
    for part in content:
        parts.append(b"," if parts else b'{"role":"user","content":[')
        match part:
            case ImageBlock():
                parts.append(b'{"type":"text","text":%b},' % _json(f"[{_label(part)}]"))
                parts += [b'{"type":"image_url","image_url":{"url":', *_data_url(part), b"}}"]
            case Document():
                parts.append(b'{"type":"file","file":{"filename":%b,' % _json(part.name))
                parts += [b'"file_data":', *_data_url(part), b"}}"]
            case _:
                parts += [b'{"type":"text","text":', *_string([part]), b"}"]
    return [*parts, b"]}"]


def _data_url(media: ImageBlock | Document) -> _Parts:
    return [_json(f"data:{media.media_type};base64,")[:-1], Embed(media.attachment_id), b'"']


def _assistant(reply: AssistantMessage, content: Sequence[Part]) -> Fragment:
    parts: _Parts = [
        b'{"role":"assistant","content":',
        *(_string(content) if content else [b"null"]),
    ]
    if calls := reply.calls:
        for index, call in enumerate(calls):
            parts += [
                b"," if index else b',"tool_calls":[',
                b'{"id":%b,"type":"function",' % _json(call.id),
                b'"function":{"name":%b,"arguments":' % _json(call.name),
                Quote(_json(_sendable_arguments(call))),
                b"}",
                *_extra(call.extra, ("id", "type", "function")),
                b"}",
            ]
        parts.append(b"]")
    return [*parts, *_extra(reply.extra, ("role", "content", "tool_calls")), b"}"]


def _sendable_arguments(call: ToolCall) -> str:
    """Servers that parse the history would refuse broken arguments in every later request."""
    try:
        _json_object(call.arguments)
    except (ValueError, RecursionError):
        return "{}"
    return call.arguments


def _extra(fields: dict[str, Raw], ours: Iterable[str]) -> _Parts:
    parts: _Parts = []
    for key, value in fields.items():
        if key not in ours:
            parts += [b",%b:" % _json(key), Quote(bytes(value))]
    return parts


def _string(content: Sequence[Part]) -> _Parts:
    """One JSON string of the parts, with a blank line between them."""
    if len(content) == 1 and isinstance(content[0], TextBlock):
        return [Quote(_json(content[0].text))]
    parts: _Parts = []
    for part in content:
        parts.append(rb"\n\n" if parts else b"")
        match part:
            case TextBlock():
                parts.append(Quote(_json(part.text)[1:-1]))
            case FileText():
                text = Embed(part.excerpt.text_id, part.excerpt.bytes)
                parts += [_json(part.before)[1:-1], text, _json(part.after)[1:-1]]
            case _:
                parts.append(_json(f"[{_label(part)}, shown after the tool results]")[1:-1])
    return [b'"', *parts, b'"']


def _label(media: ImageBlock | Document) -> str:
    if isinstance(media, Document):
        return f'File "{media.name}"'
    return f'Image "{media.name}" ({media.width}x{media.height})'

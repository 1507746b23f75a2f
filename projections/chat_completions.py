"""The model's view as an OpenAI Chat Completions body.

A body is `head`, then the messages with commas between them, then `TAIL`. Change `RENDERER` with
any change to these bytes or to the way that they are split into pieces.
"""

from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw

from turnlog.projections.recipes import Base64, Fragment, Quote
from turnlog.sessions.blocks import Block, ImageBlock, TextBlock, ToolCall
from turnlog.sessions.events import AssistantMessage, Message, Settings, ToolResult

RENDERER = "openai-chat/1"
TAIL = b"]}"

_Parts = list[bytes | Quote | Base64]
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


def message(seen: Message) -> Fragment:
    match seen:
        case AssistantMessage():
            return _assistant(seen)
        case ToolResult():
            start = b'{"role":"tool","tool_call_id":%b,"content":' % _json(seen.call_id)
            return [start, *_string([_result_text(block) for block in seen.blocks]), b"}"]
    return _user(seen.blocks)


def result_images(images: Sequence[ImageBlock]) -> Fragment:
    """Tool messages cannot hold images, so they follow the last result as a user message."""
    return _user([TextBlock("[The images from the tool results above.]"), *images])


def _user(blocks: Sequence[Block | ToolCall]) -> Fragment:
    texts = [block.text for block in blocks if isinstance(block, TextBlock)]
    if len(texts) == len(blocks):  # Some servers take nothing but a string.
        return [b'{"role":"user","content":', *_string(texts), b"}"]
    parts: _Parts = []
    for block in blocks:
        parts.append(b"," if parts else b'{"role":"user","content":[')
        if isinstance(block, ImageBlock):
            parts += [
                b'{"type":"text","text":%b},' % _json(f"[{_label(block)}]"),
                b'{"type":"image_url","image_url":{"url":"data:',
                b"%b;base64," % block.media_type.encode(),
                Base64(block.attachment_id),
                b'"}}',
            ]
        elif isinstance(block, TextBlock):
            parts += [b'{"type":"text","text":', Quote(_json(block.text)), b"}"]
    return [*parts, b"]}"]


def _assistant(reply: AssistantMessage) -> Fragment:
    texts = [block.text for block in reply.blocks if isinstance(block, TextBlock)]
    parts: _Parts = [b'{"role":"assistant","content":', *(_string(texts) if texts else [b"null"])]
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


def _string(texts: Sequence[str]) -> _Parts:
    """One JSON string of the texts, with a blank line between them."""
    if len(texts) == 1:
        return [Quote(_json(texts[0]))]
    parts: _Parts = []
    for text in texts:
        parts += [rb"\n\n" if parts else b"", Quote(_json(text)[1:-1])]
    return [b'"', *parts, b'"']


def _result_text(block: Block) -> str:
    if isinstance(block, TextBlock):
        return block.text
    assert isinstance(block, ImageBlock), "the view has no files"
    return f"[{_label(block)}, shown after the tool results]"


def _label(image: ImageBlock) -> str:
    return f'Image "{image.name}" ({image.width}x{image.height})'

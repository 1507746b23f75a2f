"""What a wire format is, and the JSON that all of them are built from.

A body is a head, then the messages with commas between them, then `TAIL`. The history is last, so
that each request extends the one before.
"""

from collections.abc import Callable, Iterable, Sequence
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw, Struct

from turnlog.projections.recipes import Quote
from turnlog.projections.seen import Document, FileText, Media, Part, Seen
from turnlog.sessions.blocks import Embed, TextBlock, ToolCall
from turnlog.sessions.events import Settings

TAIL = b"]}"

Json = list[bytes | Quote | Embed]
encode = msgspec.json.Encoder().encode

_json_object = msgspec.json.Decoder(dict[str, Raw]).decode


class Wire(Struct, frozen=True):
    renderer: str
    """Change it with any change to the bytes, or to the way that they are split into pieces."""
    path: str
    head: Callable[[Settings], Json]
    message: Callable[[Seen, bool, bool], Json]
    """Also told whether a tool result is the first, and the last, for its reply."""
    result_media: Callable[[Sequence[Media]], Json] | None = None
    """Given where a tool result holds only text, to follow the last result with the rest."""
    headers: dict[str, str] = {}
    binds_prefix: bool = False
    """Reasoning is refused if anything before it has changed."""

    def url(self, base_url: str) -> str:
        parts = urlsplit(base_url)
        return parts._replace(path=parts.path.rstrip("/") + self.path).geturl()


def opening(settings: Settings, **ours: object) -> bytes:
    """The body up to its last simple field. An option of None takes one of ours away."""
    fields = {"model": settings.model, **ours} | settings.options
    return encode({key: value for key, value in fields.items() if value is not None})[:-1]


def tools(settings: Settings, start: bytes, schema_key: bytes, end: bytes) -> Json:
    each: list[Json] = [
        [
            b'%b"name":%b,"description":' % (start, encode(tool.name)),
            Quote(encode(tool.description)),
            b',"%b":' % schema_key,
            Quote(encode(tool.parameters)),
            end,
        ]
        for tool in settings.tools
    ]
    return [b',"tools":', *array(each)] if each else []


def commas(items: Iterable[Json]) -> Json:
    return [chunk for item in items for chunk in (b",", *item)][1:]


def array(items: Iterable[Json]) -> Json:
    return [b"[", *commas(items), b"]"]


def quoted(text: str) -> Quote:
    return Quote(encode(text))


def has_media(content: Sequence[Part]) -> bool:
    return any(isinstance(part, Media) for part in content)


def string(content: Sequence[Part]) -> Json:
    """One JSON string of the parts, with a blank line between them."""
    if len(content) == 1 and isinstance(content[0], TextBlock):
        return [quoted(content[0].text)]
    parts: Json = []
    for part in content:
        parts.append(rb"\n\n" if parts else b"")
        match part:
            case TextBlock():
                parts.append(Quote(encode(part.text)[1:-1]))
            case FileText():
                text = Embed(part.excerpt.text_id, part.excerpt.bytes)
                parts += [encode(part.before)[1:-1], text, encode(part.after)[1:-1]]
            case _:
                parts.append(encode(f"[{_label(part)}, shown after the tool results]")[1:-1])
    return [b'"', *parts, b'"']


def content(parts: Sequence[Part], text_type: bytes, media: Callable[[Media], Json]) -> Json:
    """A string where that will do, since some servers take nothing else. Otherwise a list."""
    if not has_media(parts):
        return string(parts)
    items: list[Json] = []
    for part in parts:
        text = TextBlock(f"[{_label(part)}]") if isinstance(part, Media) else part
        if not isinstance(text, TextBlock) or text.text.strip():
            items.append([b'{"type":"%b","text":' % text_type, *string([text]), b"}"])
        if isinstance(part, Media):
            items.append(media(part))
    return array(items)


def data_url(media: Media) -> Json:
    return [encode(f"data:{media.media_type};base64,")[:-1], Embed(media.attachment_id), b'"']


def arguments(call: ToolCall) -> str:
    """Servers that parse the history would refuse broken arguments in every later request."""
    try:
        _json_object(call.arguments)
    except (ValueError, RecursionError):
        return "{}"
    return call.arguments


def extra(fields: dict[str, Raw] | None, *ours: str) -> Json:
    """A provider's own fields, as more members of an open object."""
    parts: Json = []
    for key, value in (fields or {}).items():
        if key not in ours:
            parts += [b",%b:" % encode(key), Quote(bytes(value))]
    return parts


def _label(media: Media) -> str:
    if isinstance(media, Document):
        return f'File "{media.name}"'
    return f'Image "{media.name}" ({media.width}x{media.height})'

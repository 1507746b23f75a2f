"""Anthropic's Messages."""

from turnlog.projections.recipes import Quote
from turnlog.projections.seen import Document, Media, Part, Seen
from turnlog.projections.wire import format as json
from turnlog.projections.wire.format import Json, Wire, encode
from turnlog.sessions.blocks import Embed, ProviderBlock, TextBlock, ToolCall
from turnlog.sessions.events import AssistantMessage, Settings, ToolResult

_MAX_TOKENS = 16_000


def _head(settings: Settings) -> Json:
    system: Json = [b',"system":', json.quoted(settings.system)]
    # At the top, cache_control covers the whole prefix with no marker to move through the history.
    caching = {"type": "ephemeral"}
    return [
        json.opening(settings, max_tokens=_MAX_TOKENS, stream=True, cache_control=caching),
        *json.tools(settings, b"{", b"input_schema", b"}"),
        *(system if settings.system.strip() else ()),
        b',"messages":[',
    ]


def _message(seen: Seen, first: bool, last: bool) -> Json:
    if isinstance(said := seen.message, AssistantMessage):
        blocks = [block for block in said.blocks if not _blank(block)]
        return [b'{"role":"assistant","content":', *json.array(map(_block, blocks)), b"}"]
    parts = [part for part in seen.parts if not _blank(part)] or [TextBlock("(empty)")]
    content = json.content(parts, b"text", _media)
    if not isinstance(said, ToolResult):
        return [b'{"role":"user","content":', *content, b"}"]
    return [  # All the results of one reply share one user message.
        b'{"role":"user","content":[' * first,
        b'{"type":"tool_result","tool_use_id":%b,"content":' % encode(said.call_id),
        *content,
        b"}" if said.outcome == "ok" else b',"is_error":true}',
        b"]}" * last,
    ]


def _blank(block: Part | ToolCall | ProviderBlock) -> bool:
    """The API refuses text that is empty or only white space."""
    return isinstance(block, TextBlock) and (not block.text or block.text.isspace())


def _block(block: TextBlock | ToolCall | ProviderBlock) -> Json:
    match block:
        case ProviderBlock():
            return [Quote(bytes(block.data))]
        case ToolCall():
            start = b'{"type":"tool_use","id":%b,"name":%b,"input":'
            return [
                start % (encode(block.id), encode(block.name)),
                json.arguments(block).encode(),
                *json.extra(block.extra, "type", "id", "name", "input"),
                b"}",
            ]
    extra = json.extra(block.extra, "type", "text")
    return [b'{"type":"text","text":', json.quoted(block.text), *extra, b"}"]


def _media(media: Media) -> Json:
    kind = b"document" if isinstance(media, Document) else b"image"
    start = b'{"type":"%b","source":{"type":"base64","media_type":%b,"data":"'
    return [start % (kind, encode(media.media_type)), Embed(media.attachment_id), b'"}}']


WIRE = Wire(
    "anthropic/1",
    "/v1/messages",
    _head,
    _message,
    headers={"anthropic-version": "2023-06-01"},
    binds_prefix=True,
)

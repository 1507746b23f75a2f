"""What is left of an event after an erasure: enough for the rules, and whatever is not to go."""

import json
import re
from collections.abc import Collection, Container

from msgspec.structs import replace

from turnlog.sessions.blocks import (
    Attachment,
    Block,
    ProviderBlock,
    TextBlock,
    ToolCall,
    object_ids,
)
from turnlog.sessions.control_events import FilesGranted, Goal
from turnlog.sessions.events import (
    AssistantMessage,
    Compacted,
    Event,
    FilesDecided,
    Message,
    Opaque,
    WithBlocks,
    Withdrawn,
)
from turnlog.sessions.payloads import to_json

MESSAGE = TextBlock("[This message was erased.]")
FILE = TextBlock("[An attachment was erased.]")
WORDS = "[erased]"

NO_SUMMARY = Compacted("its summary was erased", 1, "(A summary was erased. All else follows.)")

_PROSE = ("message", "reason", "line", "answer", "objective", "focus")
"""The fields, beside blocks, that may quote anything."""


class Mentions:
    """The digests and the names of the files that are to go, wherever they are spelt out."""

    def __init__(self, objects: Collection[str], names: Collection[str]) -> None:
        digests = [object_id.removeprefix("sha256:") for object_id in objects]
        # Arguments are JSON inside JSON, where a name may be escaped.
        spellings = {form for name in names for form in (name, json.dumps(name)[1:-1])}
        self._digests = [digest.encode() for digest in digests]
        self._needles = [*self._digests, *(to_json(name)[1:-1] for name in spellings)]
        words = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
        self._pattern = re.compile(
            rf"(?:[0-9a-f]{{2}}/)?(?:{'|'.join(digests) or '(?!)'})"
            rf"|(?:(?<![\w.-])|(?<=\\[nt]))(?:{words})(?![\w-])",
            re.ASCII,
        )

    def maybe_in(self, payload: bytes) -> bool:
        return any(needle in payload for needle in self._needles)

    def digest_in(self, payload: bytes) -> bool:
        return any(digest in payload for digest in self._digests)

    def blotted(self, text: str) -> str:
        return self._pattern.sub(WORDS, text)


def blank(event: Event) -> Event:
    """With none of its content. `Opaque` where the folds can do without it."""
    match event:
        case AssistantMessage():
            calls = [ToolCall(call.id, call.name) for call in event.calls]
            return AssistantMessage((MESSAGE, *calls), event.finish, event.usage)
        case Message():
            return replace(event, blocks=(MESSAGE,), sources=())
        case Goal():
            return Goal(WORDS, "cleared")
        case Withdrawn():
            return replace(event, reason=WORDS, sources=())
    if (event.aside and not hasattr(event, "call_id")) or type(event) is Opaque:
        return Opaque()
    return replace(event, sources=(), **{name: WORDS for name in _PROSE if hasattr(event, name)})


def without(event: Event, objects: Container[str], mentions: Mentions) -> Event:
    """With all that it has but these objects, and any mention of them."""
    changes: dict[str, object] = {
        name: mentions.blotted(getattr(event, name)) for name in _PROSE if hasattr(event, name)
    }
    match event:
        case FilesGranted():
            changes["blocks"] = tuple(b for b in event.blocks if not _goes(b, objects))
        case WithBlocks():
            changes["blocks"] = tuple(_block(b, objects, mentions) for b in event.blocks)
        case Withdrawn():
            changes["bars"] = tuple(b for b in event.bars if b.attachment_id not in objects)
            changes["lifted"] = tuple(b for b in event.lifted if b.attachment_id not in objects)
    if isinstance(event, AssistantMessage) and _reasoning_mentions(event, mentions):
        kept = [_block(b, objects, mentions) for b in event.blocks]
        plain = [_without_extra(b) for b in kept if not isinstance(b, ProviderBlock)]
        changes |= {"blocks": tuple(plain), "extra": {}}
    return replace(event, sources=tuple(s for s in event.sources if s not in objects), **changes)


def decided_without(event: FilesDecided, objects: Container[str], gone: Container[int]) -> Event:
    """The decisions for the files of messages that are unchanged."""
    readings = [
        r for r in event.readings if r.place[0] not in gone and r.attachment_id not in objects
    ]
    sources = {r.place[0] for r in readings} | {r.text.text_id for r in readings if r.text}
    return FilesDecided(tuple(readings), sources=tuple(s for s in event.sources if s in sources))


def _goes(block: Attachment, objects: Container[str]) -> bool:
    return any(object_id in objects for object_id in object_ids(block))


def _block(
    block: Block | ToolCall | ProviderBlock, objects: Container[str], mentions: Mentions
) -> Block | ToolCall | ProviderBlock:
    match block:
        case TextBlock():
            return replace(block, text=mentions.blotted(block.text))
        case ToolCall():
            return replace(block, arguments=mentions.blotted(block.arguments))
        case ProviderBlock():
            return block
    return FILE if _goes(block, objects) else block


def _without_extra(block: Block | ToolCall) -> Block | ToolCall:
    if isinstance(block, ToolCall):
        return replace(block, extra={})
    return TextBlock(block.text) if isinstance(block, TextBlock) else block


def _reasoning_mentions(reply: AssistantMessage, mentions: Mentions) -> bool:
    """A provider's own data cannot be edited, so it goes whole."""
    own = [getattr(block, "data", None) or getattr(block, "extra", None) for block in reply.blocks]
    return mentions.maybe_in(to_json([reply.extra, own]))

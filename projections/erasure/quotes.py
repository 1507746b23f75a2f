"""Erasure in another program's records, which have no source links.

One message may be an item, a response, and a piece of several requests. So it is followed by its
text: whatever says the same, or quotes it whole, goes with it.
"""

import json
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from turnlog.projections.erasure import stand_ins
from turnlog.projections.recording import recorded
from turnlog.projections.recording.items import NONE
from turnlog.projections.recording.recorded import Said
from turnlog.sessions.blocks import Embed, TextBlock, ToolCall
from turnlog.sessions.payloads import to_json
from turnlog.sessions.recorded_events import Item, ItemsAdded, RecordedResponse
from turnlog.sessions.records import Record

_SHORTEST_QUOTE = 12  # Anything shorter is likely to turn up in other text by chance.
_LEFT = {"", "{}", stand_ins.MESSAGE.text, stand_ins.FILE.text}
_REASONING = {"thinking", "reasoning", "reasoning_content", "encrypted_content", "text"}


class Quotes:
    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = set(texts)
        long = [text for text in self._texts if len(text) >= _SHORTEST_QUOTE]
        self._spellings = {
            spelling
            for text in long
            for spelling in (
                text,
                json.dumps(text)[1:-1],
                json.dumps(text, ensure_ascii=False)[1:-1],
            )
        }

    def __bool__(self) -> bool:
        return bool(self._texts)

    def found_in(self, raw: str, said: list[Said]) -> bool:
        texts = texts_of(said)
        whole = "\n".join([raw, *texts])
        return not self._texts.isdisjoint(texts) or any(s in whole for s in self._spellings)


def texts_of(said: Iterable[Said]) -> set[str]:
    texts = set()
    for block in (block for one in said for block in one.blocks):
        if isinstance(block, TextBlock):
            texts.add(block.text)
        elif isinstance(block, ToolCall):
            with suppress(ValueError, RecursionError):  # Each format spells arguments its own way.
                texts.add(json.dumps(json.loads(block.arguments), ensure_ascii=False))
    return texts - _LEFT


def reasoning_in(record: Record) -> set[str]:
    """That of a response or of items. No transcript shows it, but later requests carry it."""
    found: set[str] = set()

    def note(fields: dict[str, Any]) -> None:
        found.update(v for k, v in fields.items() if k in _REASONING and isinstance(v, str))

    documents: list[str | bytes] = []
    match event := record.event:
        case RecordedResponse() if packed := record.parts[recorded.BODY_PART]:
            documents.append(to_json(recorded.reply_in(event, recorded.text_of_piece(packed))))
        case ItemsAdded():
            documents += map(recorded.text_of, event.items)
    for document in documents:
        json.loads(document, object_hook=note)
    return {text for text in found if len(text) >= _SHORTEST_QUOTE} - _LEFT


def items_without(
    event: ItemsAdded, named: bool, quotes: Quotes, objects: Container[str]
) -> ItemsAdded:
    def left(item: Item) -> Item:
        text = recorded.text_of(item)
        if named or (quotes and quotes.found_in(text, recorded.in_request(text))):
            return (_blank(json.loads(text)),)
        if not any(found in objects for found in recorded.files_in(text)):
            return item
        text = json.dumps(_without_files(json.loads(text), objects))
        if any(found in objects for found in recorded.files_in(text)):
            return (_blank(json.loads(text)),)
        return _item(text, item)

    if (items := tuple(map(left, event.items))) == event.items:
        return event
    items = tuple(map(_unlinked, items))
    files = {s.object for item in items for s in item if isinstance(s, Embed)}
    return replace(event, items=items, sources=(*sorted(files),))


def _unlinked(item: Item) -> Item:
    """A provider refuses reasoning without the very item that followed it, and the reverse."""
    match json.loads(recorded.text_of(item)):
        case {"type": "reasoning"}:
            return (NONE.decode(),)
        case {"type": "message" | "function_call", "id": _, **rest} as fields:
            return _item(json.dumps({"type": fields["type"], **rest}), item)
    return item


def _item(text: str, was: Item) -> Item:
    return recorded.segments_of(text, [s for s in was if isinstance(s, Embed)])


def _blank(item: Any) -> str:
    """What the next request needs of it. A call and its output must stay a pair."""
    match item:
        case {"type": "function_call", "call_id": call_id, "name": name}:
            left = {"type": "function_call", "call_id": call_id, "name": name, "arguments": "{}"}
        case {"type": "function_call_output", "call_id": call_id}:
            left = {"type": item["type"], "call_id": call_id, "output": stand_ins.MESSAGE.text}
        case {"role": role}:
            left = {"role": role, "content": stand_ins.MESSAGE.text}
        case _:
            return NONE.decode()
    return json.dumps(left)


def _without_files(item: Any, objects: Container[str]) -> Any:
    def part(value: Any) -> Any:
        goes = any(found in objects for found in recorded.files_in(json.dumps(value)))
        return {"type": "input_text", "text": stand_ins.FILE.text} if goes else value

    if not isinstance(item, dict):
        return item
    return {k: [*map(part, v)] if isinstance(v, list) else v for k, v in item.items()}

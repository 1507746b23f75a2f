"""Events in words, for `turnlog show` and for the report. Nothing here is escaped."""

import msgspec

from turnlog.projections import inventory
from turnlog.replay.phrases import count
from turnlog.sessions.audit_events import Erased, Expired
from turnlog.sessions.blocks import Block, FileBlock, ImageBlock, ProviderBlock, TextBlock, ToolCall
from turnlog.sessions.control_events import Goal, Submitted
from turnlog.sessions.events import (
    AssistantMessage,
    Compacted,
    Event,
    FileDerived,
    FilesDecided,
    FileStaged,
    Opaque,
    RequestFailed,
    RequestSent,
    SessionStarted,
    Settings,
    ToolResult,
    ToolStarted,
    TurnEnded,
    WithBlocks,
    Withdrawn,
)
from turnlog.sessions.readings import Reading

_CHOSEN_BY = {
    "user": "your choice",
    "legacy": "the legacy-upload setting",
    "route": "a configured route",
    **{policy: f"the {policy} policy" for policy in ("automatic", "classic", "handle")},
}


def about(event: Event, *, erased: bool) -> str:
    """Its summary, unless an erasure left nothing to sum up."""
    return "" if erased and type(event) is Opaque else summary(event)


def describe(reading: Reading) -> str:
    """A file's reader, and why."""
    how = f"{reading.name} ({reading.kind}): {reading.reader}, by {_CHOSEN_BY[reading.chosen_by]}"
    if why := inventory.reason(reading):
        how += f", because {why}"
    return how + (
        f"; {inventory.cut_notice(reading.text)}" if reading.text and reading.text.cut else ""
    )


def summary(event: Event) -> str:
    match event:
        case SessionStarted():
            return event.name + " (a subagent's)" * bool(event.depth)
        case Settings():
            tools = ", ".join(tool.name for tool in event.tools) or "none"
            reason = f" ({event.reason})" if event.reason else ""
            return f"{event.model} at {event.base_url}, tools: {tools}{reason}"
        case RequestSent():
            return count(event.length, "byte")
        case RequestFailed():
            return event.message
        case AssistantMessage():
            notes: list[str] = [] if event.finish == "stop" else [f"cut short: {event.finish}"]
            if usage := event.usage:
                notes.append(f"{usage.input} tokens in ({usage.cached} cached), {usage.output} out")
            return ", ".join(notes)
        case ToolStarted():
            return event.call_id
        case ToolResult():
            return f"{event.call_id}: {event.outcome}"
        case TurnEnded():
            return event.ending
        case FileStaged():
            return block_text(event.block)
        case FileDerived() if event.failure:
            return f"{event.extractor} failed: {event.message}"
        case FileDerived() if event.text_id:
            return (
                f"{event.extractor}: {count(event.bytes, 'byte')}{' so far' * (not event.complete)}"
            )
        case FileDerived():
            return f"{event.extractor}: {count(event.pages, 'page')}"
        case Withdrawn():
            did = [
                *([f"left out {count(len(event.bars), 'file')}"] if event.bars else ()),
                *([f"put back {count(len(event.lifted), 'file')}"] if event.lifted else ()),
                *(f"withdrew event {version}" for version in event.messages),
                *(["dropped earlier reasoning"] if event.reasoning else ()),
                *(["made roles alternate"] if event.alternate else ()),
            ]
            return f"Changed the request ({', '.join(did)}): {event.reason}"
        case Compacted():
            return f"Replaced the messages up to event {event.upto} with a summary: {event.reason}"
        case Erased():
            return f"by {event.by}: {event.reason or 'no reason given'}"
        case Expired():
            return f"{count(len(event.stand_ins), 'receipt')} collected"
        case Goal():
            return f"Goal {event.status}, round {event.rounds}: {event.objective}"
        case Submitted():
            return f"{event.id}, {event.mode}"
        case WithBlocks() | FilesDecided():
            return ""
        case Opaque():
            return "(a type that this release does not know)"
    fields = msgspec.structs.asdict(event)
    return ", ".join(f"{name}: {value}" for name, value in fields.items() if value not in ("", ()))


def body(event: Event) -> list[str]:
    """What the event says at length, after its summary."""
    match event:
        case WithBlocks():
            return [block_text(block) for block in event.blocks]
        case Compacted():
            return [event.summary]
        case FilesDecided():
            return [describe(reading) for reading in event.readings]
        case Settings() if event.system:
            return [event.system]
    return []


def block_text(block: Block | ToolCall | ProviderBlock) -> str:
    match block:
        case TextBlock():
            return block.text.rstrip("\n")
        case FileBlock():
            return f"[file {block.name}, {count(block.bytes, 'byte')}]"
        case ImageBlock():
            return f"[image {block.name}, {block.width}x{block.height}]"
        case ProviderBlock():
            return f"[reasoning or other provider data, {count(len(block.data), 'byte')}]"
        case ToolCall():
            return f"[call {block.id}] {block.name} {block.arguments}"

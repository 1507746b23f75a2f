"""Events in words, for `turnlog show` and for the report. Nothing here is escaped."""

import msgspec

from turnlog.projections import inventory
from turnlog.projections.recording.recorded import InlineFile, Said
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
    Usage,
    WithBlocks,
    Withdrawn,
)
from turnlog.sessions.readings import Reading
from turnlog.sessions.recorded_events import ItemsAdded, RecordedRequest, RecordedResponse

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
        case RecordedRequest():
            remote = f"; depends on state at the provider ({', '.join(event.remote_state)})"
            sent = f"{event.method} {event.url}, {count(event.length, 'byte')}"
            return sent + remote * bool(event.remote_state)
        case RecordedResponse():
            ending = {"complete": "", "closed": "closed by the caller", "failed": event.error}
            said = (event.status and f"HTTP {event.status}", ending[event.ending], event.message)
            return ", ".join(words for words in said if words)
        case ItemsAdded():
            return count(len(event.items), "item")
        case RequestSent():
            return count(event.length, "byte")
        case RequestFailed():
            return event.message
        case AssistantMessage():
            notes: list[str] = [] if event.finish == "stop" else [f"cut short: {event.finish}"]
            if usage := event.usage:
                notes.append(_tokens(usage))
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
            return f"Changed the request ({', '.join(did) or 'left out files'}): {event.reason}"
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


def said_text(said: Said) -> str:
    """One of another program's messages."""
    notes = ", ".join(filter(None, [said.call_id, _tokens(said.usage) if said.usage else ""]))
    label = f"{said.role} ({notes})" if notes else said.role
    return f"{label}: " + "\n".join(map(block_text, said.blocks))


def block_text(block: Block | ToolCall | ProviderBlock | InlineFile) -> str:
    match block:
        case InlineFile():
            known = filter(None, [block.name, block.media_type, block.attachment_id])
            return f"[file {', '.join(known)}]"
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


def _tokens(usage: Usage) -> str:
    return f"{usage.input} tokens in ({usage.cached} cached), {usage.output} out"

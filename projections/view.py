"""The model's view: the messages that it is sent, in no provider's format."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from turnlog.attachments.names import file_path
from turnlog.errors import NewerFormatError
from turnlog.sessions.blocks import FileBlock, TextBlock
from turnlog.sessions.events import AssistantMessage, Message, Opaque
from turnlog.sessions.records import Record


def view(records: Iterable[Record], *, has_tools: bool) -> Iterator[Message]:
    for record in records:
        if (message := visible(record, has_tools=has_tools)) is not None:
            yield message


def visible(record: Record, *, has_tools: bool) -> Message | None:
    """An event as the model sees it, or None if it does not."""
    match event := record.event:
        case AssistantMessage():
            if event.finish != "stop":  # Its calls are incomplete, and will have no results.
                text = [block for block in event.blocks if isinstance(block, TextBlock)]
                event = replace(event, blocks=tuple(text))
            return event if event.text or event.calls else None
        case Message() if event.sources:
            blocks = [
                TextBlock(handle(block, has_tools=has_tools))
                if isinstance(block, FileBlock)
                else block
                for block in event.blocks
            ]
            return replace(event, blocks=tuple(blocks))
        case Message():
            return event
        case Opaque() if record.header.affects_request:
            record.part(0)
            raise NewerFormatError(
                f"event {record.version} is a {record.type!r}, which shapes the request and "
                "which this release does not know. Upgrade turnlog."
            )
    return None


def handle(file: FileBlock, *, has_tools: bool) -> str:
    """What the model gets in place of a file."""
    what = f'Attached file "{file.name}" ({file.bytes} bytes)'
    if not has_tools:
        return (
            f"[{what}. You have no tool that can open it, so you cannot read it. "
            "Say so if asked, and do not guess at its content.]"
        )
    return (
        f'[{what}, saved read-only at "{file_path(file.attachment_id, file.name)}". '
        "Read that path with a file tool when you need its content, and copy it before editing. "
        "Pass the path on when you delegate work on it. "
        "If you or a delegate cannot see the path, say so.]"
    )

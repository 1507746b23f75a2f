"""The model's view: the messages that it is sent, in no provider's format.

A message with files cannot be shown until their readers are decided. So the view stalls at such a
message, and when the decision arrives it rereads what it passed over. When the terms of reading
change it starts again from nothing, so that no file is ever in a request twice.
"""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from turnlog.errors import DamageError, NewerFormatError
from turnlog.projections import inventory
from turnlog.projections.files import Files
from turnlog.projections.reading_policy import Terms, terms_of
from turnlog.sessions.blocks import Attachment, ImageBlock, TextBlock, ToolCall
from turnlog.sessions.events import (
    AssistantMessage,
    FilesDecided,
    Message,
    Opaque,
    Settings,
    UserMessage,
)
from turnlog.sessions.readings import Excerpt, Place
from turnlog.sessions.records import Record

Reread = Callable[[int, int], Iterable[Record]]
"""Gives the same history again: the events with versions in (after, upto]."""


class Document(Struct, frozen=True, tag="document"):
    """A file that the provider gets as it is."""

    name: str
    attachment_id: str
    media_type: str


class FileText(Struct, frozen=True):
    """A file's derived text, between the lines that fence it."""

    before: str
    excerpt: Excerpt
    after: str


Part = TextBlock | ImageBlock | Document | FileText


class Seen(Struct, frozen=True):
    """A message as the model sees it. `parts` stands for its blocks, other than tool calls."""

    message: Message
    parts: list[Part]
    sources: list[int]
    """The versions of the events whose content it carries."""
    record: Record | None

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, TextBlock))


class View(Struct):
    files: Files
    terms: Terms | None = None
    since: int = 0
    """The version at which the view last started again. What was seen before then is void."""
    stalled_after: int | None = None
    message_bytes: int = 0
    """Roughly the size of a request, without its files."""
    settings_bytes: int = 0

    def apply(self, record: Record, reread: Reread) -> Iterable[Seen]:
        """What this event adds to the view."""
        self.files.apply(record)
        match event := record.event:
            case Message():
                self.message_bytes += len(record.part(0))
            case Settings():
                self.settings_bytes = len(record.part(0))
                before, self.terms = self.terms, terms_of(event)
                if self.files.readings and self.terms != before:
                    self.files.forget_readings()
                    self.since, self.stalled_after = record.version, 0
            case FilesDecided():
                return self._resume(record, event, reread)
            case Opaque() if record.header.affects_request:
                record.part(0)
                raise NewerFormatError(
                    f"event {record.version} is a {record.type!r}, which shapes the request and "
                    "which this release does not know. Upgrade turnlog."
                )
        if self.files.due and self.stalled_after is None:
            self.stalled_after = record.version - 1
        return [seen] if self.stalled_after is None and (seen := self._seen(record)) else ()

    def _resume(self, decision: Record, event: FilesDecided, reread: Reread) -> Iterator[Seen]:
        after, self.stalled_after = self.stalled_after, None
        last = None
        for record in () if after is None else reread(after, decision.version - 1):
            if seen := self._seen(record, decision.version):
                yield from [last] if last else ()
                last = seen
        listing = inventory.inventory(
            event.readings, whole=len(event.readings) == len(self.files.blocks)
        )
        if listing and last and isinstance(last.message, UserMessage):
            # Some chat templates refuse two user messages in a row.
            sources = sorted({*last.sources, decision.version})
            yield Seen(last.message, [*last.parts, TextBlock(listing)], sources, last.record)
            return
        yield from [last] if last else ()
        if listing:
            yield Seen(UserMessage.of(listing), [TextBlock(listing)], [decision.version], None)

    def _seen(self, record: Record, decision: int = 0) -> Seen | None:
        if not isinstance(message := record.event, Message):
            return None
        if isinstance(message, AssistantMessage) and not (message.text or message.calls):
            return None
        parts: list[Part] = []
        files = 0
        for block in message.blocks:
            if isinstance(block, TextBlock):
                parts.append(block)
            elif not isinstance(block, ToolCall):
                parts.append(self._part(block, (record.version, files)))
                files += 1
        return Seen(
            message, parts, [record.version, decision] if files else [record.version], record
        )

    def _part(self, block: Attachment, place: Place) -> Part:
        if (reading := self.files.readings.get(place)) is None:
            raise DamageError("projection", f"no reader was decided for {block.name!r}", place[0])
        if reading.text is not None and not reading.repeat:
            before, after = inventory.fence(block, reading.text)
            return FileText(before, reading.text, after)
        if reading.reader != "provider" or reading.repeat:
            return TextBlock(inventory.note(block, reading))
        if isinstance(block, ImageBlock):
            return block
        return Document(block.name, block.attachment_id, reading.media_type)


def view(reread: Reread, version: int) -> list[Seen]:
    """The whole view as of `version`, folded from nothing."""
    fold, messages, since = View(Files()), list[Seen](), 0
    for record in reread(0, version):
        added = fold.apply(record, reread)
        if fold.since != since:
            messages, since = [], fold.since
        messages += added
    return messages

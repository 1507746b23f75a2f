"""The model's view: which messages it is sent.

The view only grows, until some event breaks it: new terms of reading, another provider, a
withdrawal, a compaction or an erasure. Then it starts again, so that no file is ever in a request
twice and no reasoning follows a prefix that has changed.

A message with files cannot be shown until their readers are decided. So the view stalls at such a
message, and when the decision arrives it rereads what it passed over. From an event that was
erased, up to the erasure, what the model saw can no longer be told, and the view is blind.
"""

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnlog.errors import DamageError, NewerFormatError
from turnlog.projections import inventory
from turnlog.projections.files import Files
from turnlog.projections.reading_policy import BYTES_PER_TOKEN, Terms, spent_on, terms_of
from turnlog.projections.seen import (
    WITHDRAWN,
    Document,
    FileText,
    Part,
    Seen,
    portable_id,
    sendable,
    told,
)
from turnlog.projections.wire import WIRES
from turnlog.sessions.audit_events import Erased
from turnlog.sessions.blocks import Attachment, ImageBlock, ProviderBlock, TextBlock
from turnlog.sessions.events import (
    AssistantMessage,
    Compacted,
    FilesDecided,
    Message,
    Opaque,
    Provider,
    Settings,
    ToolResult,
    UserMessage,
    Withdrawn,
)
from turnlog.sessions.readings import Place
from turnlog.sessions.records import Record

Reread = Callable[[int, int], Iterable[Record]]
"""Gives the same history again: the events with versions in (after, upto]."""

_OLD_FILES_LISTED = 30
_SUMMARY = "[Earlier messages were replaced by this summary of them.]"


class View(Struct):
    files: Files
    terms: Terms | None = None
    provider: Provider = "openai-chat"
    model: str = ""
    instructions: bytes = b""
    """A digest of the system prompt and the tools."""

    since: int = 0
    """The version at which the view last started again. What was seen before then is void."""
    stalled_after: int | None = None
    blind_until: int = 0
    summary: int | None = None
    provider_since: int = 0
    reasoning_since: int = 0
    has_reasoning: bool = False
    alternate: bool = False
    answered: int = 0
    """The version of the last reply, whose request the provider evidently accepted."""

    message_bytes: int = 0
    settings_bytes: int = 0
    file_tokens: int = 0
    counted: tuple[int, int] | None = None
    """The provider's last count of tokens, and our own estimate at that moment."""

    @property
    def window(self) -> int:
        """Messages up to this version are replaced by the summary."""
        return self.files.window

    @property
    def tokens(self) -> int:
        """Roughly how many the next request takes."""
        if self.counted is None:
            return self._estimate()
        # A server that silently cuts its input reports only what it kept.
        return max(self.counted[0] + self._estimate() - self.counted[1], self._estimate() // 2)

    def apply(self, record: Record, reread: Reread) -> Iterable[Seen]:
        """What this event adds to the view."""
        self.files.apply(record)
        if record.stand_in and record.header.affects_request:
            self.blind_until = max(self.blind_until, record.erased_by)
        match event := record.event:
            case Message():
                self.message_bytes += len(record.payload)
                if isinstance(event, AssistantMessage) and event.finish != "failed":
                    self.answered = record.version
                    if event.usage:
                        self.counted = event.usage.input + event.usage.output, self._estimate()
            case FilesDecided():
                readings = self.files.readings.items()
                self.file_tokens = spent_on(
                    0, ((r, self.files.blocks[p]) for p, r in readings)
                ).tokens
            case Settings():
                self._configure(event, record)
            case Withdrawn():
                self.alternate |= event.alternate
                if event.reasoning:
                    self.reasoning_since = record.version
                self._start_again(record.version)
            case Compacted():
                self.summary = record.version
                kept = (
                    r
                    for r in reread(event.upto, record.version - 1)
                    if isinstance(r.event, Message)
                )
                self.message_bytes = sum(len(r.payload) for r in [record, *kept])
                self._start_again(record.version)
            case Erased():
                self.reasoning_since = record.version
                self._start_again(record.version)
            case Opaque() if record.header.affects_request and not record.stand_in:
                record.part(0)
                raise NewerFormatError(
                    f"event {record.version} is a {record.type!r}, which shapes the request and "
                    "which this release does not know. Upgrade turnlog."
                )
        if record.version < self.blind_until:
            return ()
        if self.stalled_after is None:
            if self.files.due:
                self.stalled_after = record.version - 1
                return ()
            return [seen] if (seen := self._seen(record)) else ()
        return () if self.files.due else self._resume(record, self.stalled_after, reread)

    def _estimate(self) -> int:
        return (self.message_bytes + self.settings_bytes) // BYTES_PER_TOKEN + self.file_tokens

    def _configure(self, settings: Settings, record: Record) -> None:
        terms = terms_of(settings)
        instructions = sha256(msgspec.json.encode((settings.system, settings.tools))).digest()
        new_provider = settings.provider != self.provider
        new_model = new_provider or settings.model != self.model
        unbound = WIRES[settings.provider].binds_prefix and instructions != self.instructions
        broken = new_provider or (self.files.readings and terms != self.terms)
        if self.terms is not None:  # The first settings describe what came before them too.
            if new_provider:
                self.provider_since = record.version
            if new_model or unbound:
                self.reasoning_since = record.version
                broken = broken or self.has_reasoning
            if new_model and self.files.lift_refusals():
                broken = True
        self.terms, self.provider, self.model = terms, settings.provider, settings.model
        self.instructions, self.settings_bytes = instructions, len(record.payload)
        if broken:
            self._start_again(record.version)

    def _start_again(self, version: int) -> None:
        context = self.terms.limits.context_tokens if self.terms else 0
        self.files.forget_readings(listed=min(_OLD_FILES_LISTED, 1 + context // 1000))
        self.since, self.stalled_after = version, self.window
        self.has_reasoning, self.counted, self.file_tokens = False, None, 0
        if WIRES[self.provider].binds_prefix:
            self.reasoning_since = version

    def _resume(self, now: Record, after: int, reread: Reread) -> Iterator[Seen]:
        self.stalled_after = None
        last = None
        if after == self.window and self.summary:
            [compaction] = reread(self.summary - 1, self.summary)
            assert isinstance(compaction.event, Compacted)
            last = told(_SUMMARY, compaction)
            last.parts.append(TextBlock(compaction.event.summary))
        for record in reread(after, now.version - 1):
            if seen := self._seen(record, now.version):
                yield from [last] if last else ()
                last = seen
        readings = now.event.readings if isinstance(now.event, FilesDecided) else ()
        whole = len(readings) == len(self.files.readings)
        unlisted = len(self.files.blocks) - len(self.files.readings) if whole else 0
        listing = inventory.inventory(readings, whole=whole, unlisted=unlisted)
        if listing and last and isinstance(last.message, UserMessage):
            # Some chat templates refuse two user messages in a row.
            sources = sorted({*last.sources, now.version})
            last, listing = (
                Seen(last.message, [*last.parts, TextBlock(listing)], sources, last.record),
                None,
            )
        yield from [last] if last else ()
        yield from [told(listing, now)] if listing else ()

    def _seen(self, record: Record, decision: int = 0) -> Seen | None:
        if not isinstance(message := record.event, Message):
            return None
        version = record.version
        withdrawn = version in self.files.withdrawn_messages
        if isinstance(message, AssistantMessage):
            foreign, stale = version < self.provider_since, version < self.reasoning_since
            reply = sendable(message, version, foreign=foreign, stale=stale, withdrawn=withdrawn)
            if reply is None:
                return None
            texts: list[Part] = []
            for said in reply.blocks:
                texts += [said] if isinstance(said, TextBlock) else ()
                self.has_reasoning |= isinstance(said, ProviderBlock) or bool(
                    said.extra or reply.extra
                )
            return Seen(reply, texts, [version], record)
        link = record.header.call
        if isinstance(message, ToolResult) and link and link[0] < self.provider_since:
            message = replace(message, call_id=portable_id(link))
        if withdrawn:
            return Seen(message, [WITHDRAWN], [version], record)
        parts: list[Part] = []
        files = 0
        for block in message.blocks:
            if isinstance(block, TextBlock):
                parts.append(block)
            elif isinstance(block, Attachment):
                parts.append(self._part(block, (version, files)))
                files += 1
        return Seen(message, parts, [version, decision] if files else [version], record)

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

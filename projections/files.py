"""A session's files: where each was attached, how it is read, and what was derived from it."""

from msgspec import Struct

from turnlog.attachments.names import file_path
from turnlog.sessions.blocks import Attachment
from turnlog.sessions.control_events import FilesGranted, Submitted
from turnlog.sessions.events import (
    Compacted,
    Event,
    FileDerived,
    FilesDecided,
    FileStaged,
    Message,
    SessionStarted,
    UserMessage,
    WithBlocks,
    Withdrawn,
)
from turnlog.sessions.readings import Bar, Barred, Place, Reading
from turnlog.sessions.records import Record


class Files(Struct):
    blocks: dict[Place, Attachment] = {}
    readings: dict[Place, Reading] = {}
    due: list[Place] = []
    """Those that must be decided before the next request."""
    derived: dict[str, list[FileDerived]] = {}
    """By attachment id."""
    receipts: dict[str, FileStaged] = {}
    """Those that no message has used. Some may have expired."""
    granted: list[Attachment] = []
    bars: list[tuple[Bar, int]] = []
    """Each with the version at which it was set."""
    window: int = 0
    withdrawn_messages: set[int] = set()

    def apply(self, record: Record) -> None:
        match event := record.event:
            case WithBlocks() if event.sources:
                if isinstance(event, FilesGranted):
                    self.granted += event.blocks
                for index, block in enumerate(
                    event.attachments if isinstance(event, Message) else ()
                ):
                    self.blocks[record.version, index] = block
                    self.due.append((record.version, index))
                for receipt in event.receipts if isinstance(event, UserMessage | Submitted) else ():
                    self.receipts.pop(receipt, None)
            case Withdrawn():
                self.bars = [(bar, since) for bar, since in self.bars if bar not in event.lifted]
                self.bars += [(bar, record.version) for bar in event.bars]
                gone = {bar.attachment_id for bar in event.bars if bar.why == "withdrawn"}
                self.granted = [b for b in self.granted if b.attachment_id not in gone]
                self.withdrawn_messages.update(event.messages)
            case Compacted():
                self.window = event.upto
            case FilesDecided():
                self.readings |= {reading.place: reading for reading in event.readings}
                self.due = []
            case FileDerived():
                self.derived.setdefault(event.attachment_id, []).append(event)
                if event.failure:  # What the model was told of searching it is no longer true.
                    self.due += [
                        place
                        for place, reading in self.readings.items()
                        if (reading.attachment_id, reading.reader)
                        == (event.attachment_id, "search")
                        and place not in self.due
                    ]
            case FileStaged():
                now = record.header.time
                self.receipts = {k: v for k, v in self.receipts.items() if v.expires > now}
                self.receipts[event.receipt] = event
            case SessionStarted():  # A fork is another session.
                self.receipts = {}

    def forget_readings(self, listed: int) -> None:
        """Of the files whose messages are compacted, only the newest are decided again."""
        old = sum(place[0] <= self.window for place in self.blocks)
        self.readings, self.due = {}, list(self.blocks)[max(0, old - listed) :]

    def lift_refusals(self) -> bool:
        """What one model refused, another may take. Says whether there were any."""
        before, self.bars = self.bars, [(b, v) for b, v in self.bars if b.why == "withdrawn"]
        return before != self.bars

    def barred(self, place: Place) -> Barred | None:
        """A refusal is of the content. The other bars do not hold if it is attached again."""
        whys = {
            bar.why
            for bar, since in self.bars
            if bar.attachment_id == self.blocks[place].attachment_id
            and (place[0] < since or bar.why == "refused")
        }
        if "withdrawn" in whys or place[0] in self.withdrawn_messages:
            return "withdrawn"
        if place[0] <= self.window:
            return "compacted"
        return min(whys, default=None)  # Being crowded out bars its text as well.

    def by_path(self) -> dict[str, Attachment]:
        """Those that tools may open."""
        blocks = [b for place, b in self.blocks.items() if self.barred(place) != "withdrawn"]
        return {file_path(b.attachment_id, b.name): b for b in [*self.granted, *blocks]}


def files_of(event: Event) -> list[Attachment]:
    if isinstance(event, FileStaged):
        return [event.block]
    return event.attachments if isinstance(event, WithBlocks) else []

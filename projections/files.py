"""A session's files: where each was attached, how it is read, and what was derived from it."""

from msgspec import Struct

from turnlog.attachments.names import file_path
from turnlog.sessions.blocks import Attachment
from turnlog.sessions.events import (
    FileDerived,
    FilesDecided,
    FileStaged,
    Message,
    SessionStarted,
    UserMessage,
)
from turnlog.sessions.readings import Place, Reading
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

    def apply(self, record: Record) -> None:
        match event := record.event:
            case Message() if event.sources:
                for index, block in enumerate(event.attachments):
                    self.blocks[record.version, index] = block
                    self.due.append((record.version, index))
                for receipt in event.receipts if isinstance(event, UserMessage) else ():
                    self.receipts.pop(receipt, None)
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

    def forget_readings(self) -> None:
        self.readings, self.due = {}, list(self.blocks)

    def by_path(self) -> dict[str, Attachment]:
        return {file_path(b.attachment_id, b.name): b for b in self.blocks.values()}

"""The items of an Agents SDK session: those added, less those popped or cleared."""

from msgspec import Struct

from turnlog.sessions.blocks import Embed
from turnlog.sessions.recorded_events import ItemsAdded, ItemsCleared, ItemsPopped
from turnlog.sessions.records import Record

NONE = b"null"
"""Stands where an item was erased whole, so that later pops still count the same."""


class Items(Struct):
    items: list[bytes | list[str | Embed]] = []
    """JSON, or the segments of JSON that has files in it."""

    def apply(self, record: Record) -> None:
        match event := record.event:
            case ItemsAdded():
                self.items += [
                    item[0].encode() if len(item) == 1 and isinstance(item[0], str) else [*item]
                    for item in event.items
                ]
            case ItemsPopped():
                del self.items[max(0, len(self.items) - event.count) :]
            case ItemsCleared():
                self.items = []
            case _ if not record.erased_by:
                record.part(0)

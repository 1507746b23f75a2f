"""What a session needs from its store."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from turnlog.attachments.index import Index
from turnlog.attachments.objects import Objects
from turnlog.sessions.events import SessionStarted
from turnlog.sessions.history import History
from turnlog.sessions.log import Log
from turnlog.sessions.records import Position


class Home(Struct, frozen=True):
    path: Path
    log: Log
    objects: Objects
    index: Index
    actor: bytes | None
    snapshot_due: Callable[[str], None]
    history: Callable[[str], History]
    start: Callable[[SessionStarted, Position, History | None], History]
    """Begins a session that goes on from a position in a history, or from nothing."""

"""What a session needs from its store."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from turnlog.attachments.index import Index
from turnlog.attachments.objects import Objects


class Home(Struct, frozen=True):
    path: Path
    objects: Objects
    index: Index
    actor: bytes | None
    snapshot_due: Callable[[str], None]

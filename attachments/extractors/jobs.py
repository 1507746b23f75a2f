"""What a host asks of a worker, and the reply. Each is one line of JSON."""

from msgspec import Struct

from turnlog.attachments.extractors.failures import Reason
from turnlog.attachments.extractors.kinds import Kind


class Extract(Struct, frozen=True, tag=True):
    """Paths are bytes, since a file system's names need not be Unicode."""

    path: bytes
    kind: Kind
    out: bytes
    limit: int | None


class CountPages(Struct, frozen=True, tag=True):
    path: bytes


class Done(Struct, frozen=True, tag=True):
    """The number of pages, or whether the text is complete."""

    value: int


class Failed(Struct, frozen=True, tag=True):
    reason: Reason
    cause: str


Job = Extract | CountPages
Reply = Done | Failed
READY = b"ready\n"

"""Events about the record itself: erasures, holds, imports and copies.

Their types all begin with `audit/`, which the log indexes, so they are quick to find in any stream.
None of their payloads holds a name, text or digest from a conversation.
"""

from turnlog.sessions.blocks import Count, NonEmpty
from turnlog.sessions.events import Event, stored

PartOf = tuple[Count, Count]
"""An event's version, and the index of one of its parts."""


class Loss(Event, frozen=True):
    """Names the parts that were dropped from the history that it is in."""

    parts: tuple[PartOf, ...] = ()
    stand_ins: tuple[tuple[Count, str], ...] = ()
    """For each version and type here, a further part holds what is left of that payload."""

    @property
    def replaced(self) -> list[int]:
        return [version for version, _ in self.stand_ins]


@stored
class Erased(Loss, frozen=True, tag="audit/erased"):
    affects_request = True

    by: str = ""
    reason: str = ""
    whole: bool = False
    """Every part of every earlier event in the stream is gone, and so is the session."""


@stored
class Expired(Loss, frozen=True, tag="audit/expired"):
    """Receipts that no message used were collected. The model never saw them."""

    aside = True


@stored
class ErasureStarted(Event, frozen=True, tag="audit/erasing"):
    """Committed with the drops. Until it is finished, a further part lists the files to remove."""

    by: str
    reason: str
    erased: tuple[str, ...] = ()
    """The streams that went whole."""
    claims: tuple[Count, ...] = ()
    """The claims on their names, whose payloads went with them."""
    changed: tuple[str, ...] = ()
    """The streams that lost some parts."""


@stored
class ErasureFinished(Event, frozen=True, tag="audit/finished"):
    """No file holds anything of the erasures before this event."""


@stored
class Held(Event, frozen=True, tag="audit/held"):
    stream: NonEmpty
    by: str
    reason: str = ""


@stored
class Released(Event, frozen=True, tag="audit/released"):
    stream: NonEmpty
    by: str
    reason: str = ""


@stored
class Imported(Event, frozen=True, tag="audit/imported"):
    """A further part proves that these events are in another store's `checkpoint`."""

    checkpoint: NonEmpty
    spans: tuple[tuple[str, Count, Count], ...]
    """Each is a stream, and its first and last version in the bundle."""


@stored
class Copied(Event, frozen=True, tag="audit/copied"):
    """The store is a backup, and has this id from here on, so that two stores never share one."""

    id: NonEmpty

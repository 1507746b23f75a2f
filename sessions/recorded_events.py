"""Events of another program's agent: its HTTP calls, and the items of its Agents SDK session.

That program decides what its model sees, so all of these are beside turnlog's own conversation.
"""

from typing import Literal

from msgspec import field

from turnlog.sessions.blocks import Count, Embed, NonEmpty
from turnlog.sessions.events import Event, Provider, RequestSent, stored

Item = tuple[str | Embed, ...]
"""JSON text, in which inline files have become references."""


@stored
class RecordedRequest(RequestSent, frozen=True, tag="request/recorded"):
    aside = True

    method: NonEmpty = "POST"
    remote_state: tuple[str, ...] = ()
    """The fields by which it depends on something that only the provider has."""


@stored
class RecordedResponse(Event, frozen=True, tag="response/recorded"):
    """A further part holds as much of the body as arrived, as one piece."""

    aside = True

    request: Count
    status: Count | None = None
    headers: dict[str, str] = field(default_factory=dict)
    ending: Literal["complete", "closed", "failed"] = "complete"
    """`closed` means that the caller stopped reading, perhaps at the last event of a stream."""
    error: str = ""
    """The class of the exception, if it failed."""
    message: str = ""
    format: Provider | None = None


@stored
class ItemsAdded(Event, frozen=True, tag="items/added"):
    aside = True

    items: tuple[Item, ...]


@stored
class ItemsPopped(Event, frozen=True, tag="items/popped"):
    aside = True

    count: Count = 1


@stored
class ItemsCleared(Event, frozen=True, tag="items/cleared"):
    aside = True

"""The words in which the log says how a file reached the model, and why."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from turnlog.sessions.blocks import Count, NonEmpty, ObjectId, Reader

Policy = Literal["automatic", "classic", "handle"]
Failure = Literal["encrypted", "no_text", "too_large", "unparseable"]
Barred = Literal["refused", "crowded_out", "compacted", "withdrawn"]
Obstacle = Literal[
    Failure,
    Barred,
    "outage",
    "missing",
    "absent",
    "unsupported",
    "over_capacity",
    "too_long",
    "no_budget",
]
Positive = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Place = tuple[Count, Count]
"""A message's version, and a block's index among its attachments."""


class Limits(Struct, frozen=True, omit_defaults=True):
    """What an endpoint takes. The defaults are those of OpenAI's Chat Completions."""

    media_types: tuple[str, ...] = (
        "image/png",
        "image/jpeg",
        "image/webp",
        "image/gif",
        "application/pdf",
    )
    context_tokens: Positive = 128_000
    text_tokens: Positive = 100_000
    """For the text of one file."""
    file_bytes: Positive = 50_000_000
    image_bytes: Positive = 20_000_000
    request_bytes: Positive = 50_000_000
    request_images: Positive = 500
    request_pages: Positive | None = None


class Bar(Struct, frozen=True):
    """Keeps a file's content out of requests. Only `withdrawn` keeps it from the tools too."""

    attachment_id: ObjectId
    why: Barred


class Excerpt(Struct, frozen=True, omit_defaults=True):
    """The first `bytes` of a derived text. `cut` means that the file has more."""

    text_id: ObjectId
    bytes: Count
    cut: bool = False
    escapes: Count = 0
    """At most this many more bytes are needed to put it in a JSON string."""


class Reading(Struct, frozen=True, omit_defaults=True):
    """The decision for one attachment."""

    place: Place
    name: NonEmpty
    attachment_id: ObjectId
    kind: NonEmpty
    media_type: NonEmpty
    reader: Reader | Literal["unavailable"]
    chosen_by: Policy | Literal["user", "legacy", "route"]
    passed: tuple[tuple[Reader, Obstacle], ...] = ()
    """The readers that were tried first, each with what stopped it."""
    code: bool = False
    """Code can open it too, whatever its reader."""
    pages: Count = 0
    text: Excerpt | None = None
    summarised: bool = False
    """Its message is no longer in the view."""
    repeat: bool = False
    """The same content is already in the request, so it is not sent again."""

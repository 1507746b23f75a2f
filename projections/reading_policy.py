"""Which reader gets a file. One pure function over the tables below; see docs/reading.md.

Finding out about a file can be costly, so `decide` asks for each fact only when it comes to
matter: it returns a `Need`, and is called again with the answer.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from turnlog.sessions.blocks import Attachment, ImageBlock, Reader
from turnlog.sessions.events import FileDerived, Settings
from turnlog.sessions.readings import Barred, Excerpt, Limits, Obstacle, Place, Policy, Reading

TABULAR = {"xlsx", "xls", "ods", "csv", "tsv", "parquet"}
FOR_CODE = {"parquet"}
"""Kinds whose text is for `read` alone, and is neither sent nor offered for search."""

Turn = Literal["start", "over_capacity", "damaged", "too_long"]

AUTOMATIC: dict[Turn, dict[str, tuple[Reader, ...]]] = {
    "start": {
        "tabular": ("code", "provider", "text", "search"),
        "document": ("provider", "text", "search", "code"),
    },
    "over_capacity": {"tabular": ("search", "text"), "document": ("search", "code", "text")},
    "damaged": {"tabular": ("search",), "document": ("search", "code")},
    "too_long": {"tabular": ("search",), "document": ("search", "code")},
}

TURNS: dict[tuple[Reader, Obstacle], Turn] = {
    ("provider", "over_capacity"): "over_capacity",
    ("provider", "encrypted"): "damaged",
    ("provider", "unparseable"): "damaged",
    ("provider", "too_large"): "over_capacity",
    ("text", "too_long"): "too_long",
    ("text", "no_budget"): "too_long",
}
"""The obstacles that change the order. After any other, the next reader in it is tried."""

BARS: dict[Barred, tuple[Reader, ...]] = {
    "refused": ("provider",),
    "crowded_out": ("provider", "text"),
    "compacted": ("provider", "text"),
}
"""The readers that each kind of bar rules out."""

BYTES_PER_TOKEN = 3
"""Prose takes about four, and figures and Chinese fewer than three."""
TOKENS_PER_PAGE = 600
"""The least that a page costs, since providers show the model its image as well as its text."""
CONTEXT_SHARE = 0.8
"""The rest is for the reply."""
_LONGEST_ESCAPE = 6  # One byte can become \u0000.
_WRAPPING_BYTES = 600  # Around one file: its part, its label and its inventory line.
_WRAPPING_TOKENS = 80


class Terms(Struct, frozen=True):
    """All that a decision takes from the settings. If these change, all is decided again."""

    policy: Policy
    legacy_uploads: bool
    routes: tuple[dict[str, Reader], ...]
    limits: Limits
    loaded: frozenset[Reader]
    takes_paths: bool
    """Some tool might open a handle, be it one of the user's own."""


class Facts(Struct, frozen=True):
    """What is known of a file. A derivation is None until it has been asked for."""

    place: Place
    block: Attachment
    kind: str
    media_type: str
    has_text: bool
    stored: bool = True
    barred: Barred | None = None
    passed: tuple[tuple[Reader, Obstacle], ...] = ()
    pages: FileDerived | Literal["outage"] | None = None
    text: FileDerived | Literal["outage"] | None = None


class Need(Struct, frozen=True):
    fact: Literal["pages", "text"]
    limit: int | None = None
    """Enough text to know whether there are more bytes than this."""


class Spent(Struct):
    """What a request already carries."""

    bytes: int
    tokens: int
    images: int = 0
    pages: int = 0
    delivered: dict[tuple[str, str], Reading] = {}

    def charge(self, reading: Reading, block: Attachment) -> None:
        self.bytes += _WRAPPING_BYTES
        self.tokens += _WRAPPING_TOKENS
        if reading.repeat:
            return
        if reading.text is not None:
            self.bytes += reading.text.bytes + reading.text.escapes
            self.tokens += reading.text.bytes // BYTES_PER_TOKEN
        elif reading.reader == "provider":
            self.bytes += _base64(block.bytes)
            self.images += isinstance(block, ImageBlock)
            self.pages += reading.pages
            self.tokens += reading.pages * TOKENS_PER_PAGE
        else:
            return
        if not isinstance(block, ImageBlock):  # An image is shown wherever it was put.
            self.delivered[block.attachment_id, reading.reader] = reading


def terms_of(settings: Settings) -> Terms:
    loaded = frozenset(tool.reader for tool in settings.tools if tool.reader)
    takes_paths = any(tool.reader != "search" for tool in settings.tools)
    return Terms(
        settings.policy,
        settings.legacy_uploads,
        settings.routes,
        settings.limits,
        loaded,
        takes_paths,
    )


def spent_on(message_bytes: int, decided: Iterable[tuple[Reading, Attachment]]) -> Spent:
    """History is charged first."""
    spent = Spent(message_bytes, message_bytes // BYTES_PER_TOKEN)
    for reading, block in decided:
        spent.charge(reading, block)
    return spent


def decide(file: Facts, terms: Terms, spent: Spent) -> Reading | Need:
    block, policy = file.block, _policy(terms)
    reading = Reading(
        file.place,
        block.name,
        block.attachment_id,
        file.kind,
        file.media_type,
        "unavailable",
        policy,
    )
    if not file.stored:
        return replace(reading, passed=(("provider", "missing"),))
    if file.barred == "withdrawn":
        return replace(reading, passed=(("provider", "withdrawn"),))
    reading = replace(reading, code="code" in terms.loaded, summarised=file.barred == "compacted")
    category = "tabular" if file.kind in TABULAR else "document"
    asked, order = _asked_for(file, terms), _order(file, terms, policy, category)
    passed = dict(file.passed)
    while True:
        untried = [(r, by) for r, by in [*asked, *((r, policy) for r in order)] if r not in passed]
        if not untried:
            return replace(reading, passed=tuple(passed.items()))
        reader, chosen_by = untried[0]
        offer = replace(reading, reader=reader, chosen_by=chosen_by, passed=tuple(passed.items()))
        outcome = _try(offer, file, terms, spent)
        if not isinstance(outcome, str):
            return outcome
        passed[reader] = outcome
        turn = TURNS.get((reader, outcome))
        if turn and chosen_by == "automatic" and not isinstance(block, ImageBlock):
            order = (*AUTOMATIC[turn][category], "handle")


def _policy(terms: Terms) -> Policy:
    engaged = bool(terms.loaded & {"code", "search"})
    if terms.legacy_uploads or (terms.policy == "automatic" and not engaged):
        return "classic"
    return terms.policy


def _asked_for(
    file: Facts, terms: Terms
) -> list[tuple[Reader, Literal["user", "legacy", "route"]]]:
    """The readers that outrank the policy."""
    asked: list[tuple[Reader, Literal["user", "legacy", "route"]]] = []
    if file.block.reader:
        asked.append((file.block.reader, "user"))
    if terms.legacy_uploads:
        return [*asked, ("provider", "legacy")]
    keys = file.media_type, file.media_type.partition("/")[0] + "/*", "*"
    routed = [table[key] for table in terms.routes for key in keys if key in table]
    if routed:
        asked.append((routed[0], "route"))
    return asked


def _order(file: Facts, terms: Terms, policy: Policy, category: str) -> tuple[Reader, ...]:
    if isinstance(file.block, ImageBlock):
        # Reading an image shows it afresh, which helps only if it was left out for its age.
        aged = file.barred in ("crowded_out", "compacted")
        return ("provider", "handle", "code") if aged else ("provider", "code")
    if policy == "handle":
        return ("handle",)
    if policy == "automatic":
        return *AUTOMATIC["start"][category], "handle"
    if file.kind == "pdf":
        taken = file.media_type in terms.limits.media_types and file.barred != "refused"
        return ("provider", "handle") if taken else ("provider", "text", "handle")
    return "text", "handle"


def _try(offer: Reading, file: Facts, terms: Terms, spent: Spent) -> Reading | Need | Obstacle:
    """The reading if this reader takes the file, or else what stops it."""
    if file.barred and offer.reader in BARS[file.barred]:
        return file.barred
    if earlier := spent.delivered.get((offer.attachment_id, offer.reader)):
        return replace(offer, text=earlier.text, repeat=True)
    if offer.reader == "provider":
        return _try_provider(offer, file, terms.limits, spent)
    if offer.reader in ("text", "search") and file.kind in FOR_CODE:
        return "unsupported"
    if offer.reader == "text":
        return _try_text(offer, file, terms.limits, spent)
    if offer.reader == "handle" and offer.chosen_by in ("handle", "user", "route"):
        return offer if terms.takes_paths else "absent"
    if offer.reader not in terms.loaded:
        return "absent"
    if offer.reader == "code":
        return offer
    if not file.has_text:
        return offer if (offer.reader, file.kind) == ("handle", "image") else "unsupported"
    if file.text is None:
        return Need("text", 0)  # Only enough to know that there is some.
    # These two derive the text later, so an outage now is no reason to pass them over.
    return offer if file.text == "outage" else file.text.failure or offer


def _try_provider(
    offer: Reading, file: Facts, limits: Limits, spent: Spent
) -> Reading | Need | Obstacle:
    size, is_image = file.block.bytes, isinstance(file.block, ImageBlock)
    # An image that was attached as a file has not been normalised.
    if file.media_type not in limits.media_types or (file.kind == "image" and not is_image):
        return "unsupported"
    if (
        size > limits.file_bytes
        or spent.bytes + _WRAPPING_BYTES + _base64(size) > limits.request_bytes
    ):
        return "over_capacity"
    if is_image and (size > limits.image_bytes or spent.images >= limits.request_images):
        return "over_capacity"
    if file.kind != "pdf":
        return offer
    if file.pages is None:
        return Need("pages")
    if file.pages == "outage":
        return "outage"
    if file.pages.failure:
        return file.pages.failure
    pages = file.pages.pages
    too_many = limits.request_pages is not None and spent.pages + pages > limits.request_pages
    if too_many or spent.tokens + pages * TOKENS_PER_PAGE > limits.context_tokens * CONTEXT_SHARE:
        return "over_capacity"
    return replace(offer, pages=pages)


def _try_text(
    offer: Reading, file: Facts, limits: Limits, spent: Spent
) -> Reading | Need | Obstacle:
    if not file.has_text:
        return "unsupported"
    context = int(limits.context_tokens * CONTEXT_SHARE)
    own = min(limits.text_tokens, context) * BYTES_PER_TOKEN
    wire = limits.request_bytes - spent.bytes - _WRAPPING_BYTES
    left = min((context - spent.tokens) * BYTES_PER_TOKEN, wire)
    if left <= 0:
        return "no_budget"
    if (text := file.text) == "outage":
        return "outage"
    if text is None or not text.answers(own):
        return Need("text", own)
    if text.text_id is None:
        return text.failure or "no_text"
    left = min(left, max(wire - text.escapes, wire // _LONGEST_ESCAPE))
    if text.complete and text.bytes <= min(own, left):
        return replace(offer, text=Excerpt(text.text_id, text.bytes, escapes=text.escapes))
    if offer.chosen_by == "automatic":
        return "too_long" if text.bytes > own else "no_budget"
    size = min(own, left)
    return replace(offer, text=Excerpt(text.text_id, size, True, min(text.escapes, wire - size)))


def _base64(size: int) -> int:
    return (size + 2) // 3 * 4

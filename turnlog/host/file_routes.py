"""Routes that give files back. None of them lets an upload run in our origin."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct
from starlette.responses import FileResponse, Response
from trio.to_thread import run_sync as in_thread

from turnlog.attachments.extractors import ExtractionError, Format, identify
from turnlog.errors import NotFoundError
from turnlog.host.guard import TICKET_SECONDS
from turnlog.host.routes import Call, Routes
from turnlog.host.session_routes import SESSION
from turnlog.projections.reading_policy import TABULAR
from turnlog.session import Session
from turnlog.sessions.blocks import Attachment, ImageBlock

routes = Routes()

PREVIEW_BYTES = 256 * 2**10
PREVIEW_ROWS = 500

_FILE = f"{SESSION}/attachments/{{attachment_id}}"
_SHEET = re.compile(r"^\[Sheet: (.*)\]$", re.MULTILINE)
# The extractors quote a cell only if it holds a tab or a line break.
_CELL = re.compile(r'(?:"((?:[^"\t\n]|"")*+[\t\n](?:[^"]|"")*+)"|([^\t\n]*+))([\t\n]|\Z)')


class Ticket(Struct, frozen=True):
    ticket: str
    expires_in: int


class Sheet(Struct, frozen=True):
    name: str
    rows: list[list[str]]


class Preview(Struct, frozen=True):
    view: Literal["image", "pdf", "table", "text", "none"]
    kind: str
    media_type: str
    text: str = ""
    sheets: list[Sheet] = []
    cut: bool = False
    reason: str = ""
    """Why there is no text, if there is none."""


@routes.add("POST", f"{SESSION}/tickets")
async def make_ticket(call: Call, id: str) -> Ticket:
    """A pass to this session's attachments, for links and images."""
    async with call.host.sessions.using(id):
        return Ticket(call.host.guard.ticket(SESSION.format(id=id)), TICKET_SECONDS)


@routes.add("GET", _FILE, access="ticket", gives="*/*")
async def download(
    call: Call, id: str, attachment_id: str, inline: bool = False, name: str = "", ticket: str = ""
) -> Response:
    """The original file, or a range of it.

    With `inline`, an image (as the model sees it) or a PDF comes with its own type. `name` picks
    among the names that the session has for the same bytes.
    """

    def respond(session: Session) -> Response:
        block, objects = _block(session, attachment_id, name), call.host.sessions.store.objects
        shown = inline and (isinstance(block, ImageBlock) or _format(session, block).kind == "pdf")
        object_id = (
            block.original_id
            if isinstance(block, ImageBlock) and not shown
            else block.attachment_id
        )
        if objects.size(object_id) is None:
            raise NotFoundError(f"the stored copy of {block.name!r} is missing")
        headers = {"etag": f'"{object_id}"'}  # It is not cached, or a copy would outlive erasure.
        return FileResponse(
            objects.path(object_id),
            # A browser's PDF viewer refuses a sandbox, and runs the file in an origin of its own.
            headers=headers if shown else {**headers, "content-security-policy": "sandbox"},
            media_type=_format(session, block).media_type if shown else "application/octet-stream",
            filename=block.name,
            content_disposition_type="inline" if shown else "attachment",
        )

    async with call.host.sessions.using(id) as live:
        return await in_thread(respond, live.session)


@routes.add("GET", f"{_FILE}/preview")
async def preview(call: Call, id: str, attachment_id: str) -> Preview:
    """How to show a file, with the start of its derived text."""
    async with call.host.sessions.using(id) as live:
        shown = await in_thread(_preview, live.session, attachment_id)
        live.moved()
        return shown


def _block(session: Session, attachment_id: str, name: str = "") -> Attachment:
    """Only what this session has been given, sent or not."""
    journal = session.journal
    with journal.lock:
        waiting = [block for message in session.inbox.waiting() for block in message.attachments]
        files = journal.files()
        staged = [upload.block for upload in files.receipts.values()]
        blocks = [*files.blocks.values(), *files.granted, *waiting, *staged]
    if found := [block for block in blocks if block.attachment_id == attachment_id]:
        return min(found, key=lambda block: block.name != name)
    raise NotFoundError("this session has no such attachment")


def _format(session: Session, block: Attachment) -> Format:
    if isinstance(block, ImageBlock):
        return Format("image", block.media_type)
    return identify(session.path(block), block.name)


def _preview(session: Session, attachment_id: str) -> Preview:
    block = _block(session, attachment_id)
    found = _format(session, block)
    what = found.kind, found.media_type
    if isinstance(block, ImageBlock):
        return Preview("image", *what)
    try:
        derived = session.text(block, PREVIEW_BYTES)
    except ExtractionError as error:
        return Preview("pdf" if found.kind == "pdf" else "none", *what, reason=error.reason)
    with derived.path.open("rb") as file:
        text, cut = file.read(PREVIEW_BYTES).decode(errors="ignore"), bool(file.read(1))
    if found.kind in TABULAR:
        sheets, more = _sheets(text, block.name)
        return Preview("table", *what, sheets=sheets, cut=cut or more)
    return Preview("pdf" if found.kind == "pdf" else "text", *what, text, cut=cut)


def _sheets(text: str, file_name: str) -> tuple[list[Sheet], bool]:
    """The first rows of each sheet, and whether any has more."""
    unnamed, *named = _SHEET.split(text)
    parts = [(file_name, text)] if unnamed else [*zip(named[::2], named[1::2], strict=True)]
    sheets = [Sheet(name, [*islice(_rows(lines), PREVIEW_ROWS + 1)]) for name, lines in parts]
    more = any(len(sheet.rows) > PREVIEW_ROWS for sheet in sheets)
    return [Sheet(sheet.name, sheet.rows[:PREVIEW_ROWS]) for sheet in sheets], more


def _rows(lines: str) -> Iterator[list[str]]:
    row = []
    for cell in _CELL.finditer(lines):
        quoted, plain, end = cell.groups("")
        row.append(quoted.replace('""', '"') or plain)
        if end != "\t":
            yield from [row] if any(row) else ()
            row = []

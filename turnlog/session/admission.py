"""The one way in for a user's text, files, images and receipts, whatever is then done with them."""

import re
from collections.abc import Iterable
from pathlib import Path

from turnlog.attachments.ingest import Source
from turnlog.errors import AttachmentError, InvalidArgumentError
from turnlog.session import receipts, stored_files
from turnlog.session.journal import Journal
from turnlog.session.receipts import Receipt
from turnlog.sessions.blocks import Attachment
from turnlog.sessions.events import UserMessage

Attachable = Source | Attachment | Receipt

COMMAND = re.compile(r"/([a-z][a-z0-9-]*)(?:\s+(.*))?", re.DOTALL)


def listed(attach: Iterable[Attachable]) -> list[Attachable]:
    if isinstance(attach, str | bytes | Path):
        raise InvalidArgumentError("attach takes a list of files, as in attach=[path]")
    return list(attach)


def compose(journal: Journal, text: str, attach: Iterable[Attachable]) -> UserMessage:
    """All or nothing. It logs nothing, and uses up no receipt."""
    items, objects = listed(attach), journal.home.objects
    if not text and not items:
        raise InvalidArgumentError("the message is empty: give some text or attach a file")
    if items:
        refuse_if_child(journal)
    staged = {r.id: receipts.resolve(journal, r.id) for r in items if isinstance(r, Receipt)}

    def block(item: Attachable) -> Attachment:
        if isinstance(item, Receipt):
            return staged[item.id]
        return item if isinstance(item, Attachment) else stored_files.attach(objects, item)

    blocks = UserMessage.of(*([text] if text else []), *map(block, items)).blocks
    message = UserMessage(blocks, tuple(staged))
    stored_files.check_attachments(objects, message)
    return message


def redeem(journal: Journal, receipt_ids: Iterable[str]) -> None:
    """Check again, under the journal's lock, just before logging the message that cites them."""
    for receipt_id in receipt_ids:
        receipts.resolve(journal, receipt_id)


def refuse_if_child(journal: Journal) -> None:
    if journal.history.started.depth:
        raise AttachmentError(
            f"session {journal.history.name!r} is a subagent's, and takes no attachments. "
            "Attach the file to its parent, which passes on the path."
        )

"""Receipts: a file is staged once, and a later message cites it without its bytes being read."""

import secrets
from datetime import timedelta

from msgspec import Struct

from turnlog.errors import FileNotStagedError
from turnlog.session.journal import Journal
from turnlog.sessions.blocks import Attachment, object_ids
from turnlog.sessions.events import FileStaged
from turnlog.sessions.log import now

LIFETIME = timedelta(hours=24)


class Receipt(Struct, frozen=True):
    """Stands for a staged file in the session that staged it. `Receipt(id)` makes one again."""

    id: str


def issue(journal: Journal, block: Attachment) -> Receipt:
    receipt = Receipt(secrets.token_hex(12))
    expires = now() + LIFETIME // timedelta(microseconds=1)
    journal.transact(lambda: [FileStaged(receipt.id, block, expires, sources=object_ids(block))])
    return receipt


def resolve(journal: Journal, receipt_id: str) -> Attachment:
    with journal.lock:
        if receipt_id not in journal.files().receipts:
            journal.catch_up()  # Another writer may have staged it.
        staged = journal.files().receipts.get(receipt_id)
    if staged is None or staged.expires <= now():
        raise FileNotStagedError(
            f"receipt {receipt_id!r} is not valid in session {journal.history.name!r}: it is "
            "unknown, used, expired or another session's (FILE_NOT_STAGED). Stage the file again."
        )
    return staged.block

"""`turnlog extract`: a file's text, with no store involved."""

from pathlib import Path

from turnlog.attachments.extractors import ExtractionError
from turnlog.attachments.texts import extracted
from turnlog.cli import terminal
from turnlog.errors import AttachmentError


def print_text(file: Path) -> None:
    if not file.is_file():
        cause = "it is not a file" if file.exists() else "there is no such file"
        raise AttachmentError(f"cannot extract {file}: {cause}")
    terminal.status(f"Reading {file}")
    try:
        with extracted(file) as text, text.path.open(encoding="utf-8") as lines:
            while more := lines.read(2**20):
                terminal.out_bytes(more.encode(), end="")
    except ExtractionError as error:
        raise AttachmentError(f"cannot extract {file}: {error}") from error

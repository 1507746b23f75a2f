"""What a user submits from the command line: text, files and receipts."""

import sys
from pathlib import Path
from typing import get_args

import typer
from msgspec import Struct

from turnlog.api import Store
from turnlog.cli import terminal
from turnlog.errors import InvalidArgumentError
from turnlog.session.admission import COMMAND, Attachable
from turnlog.session.receipts import Receipt
from turnlog.sessions.blocks import Reader


class Envelope(Struct, frozen=True):
    text: str
    is_command: bool
    files: list[tuple[str, Reader | None]]
    receipts: list[str]

    @classmethod
    def of(
        cls,
        prompt: str,
        files: list[str] | None = None,
        readers: list[str] | None = None,
        receipts: list[str] | None = None,
    ) -> "Envelope":
        """Text from standard input is never a command, and nor is a prompt that starts with //."""
        is_command = bool(COMMAND.fullmatch(prompt))
        text = prompt[1:] if prompt.startswith("//") and COMMAND.fullmatch(prompt[1:]) else prompt
        text = sys.stdin.buffer.read().decode(errors="replace") if prompt == "-" else text
        if not (text or files or receipts):
            raise InvalidArgumentError("the message is empty: give some text or attach a file")
        return cls(text, is_command, _with_readers(files or [], readers or []), receipts or [])

    def attachments(self, store: Store) -> list[Attachable]:
        blocks: list[Attachable] = []
        for file, reader in self.files:
            with terminal.working(f"Attaching {file}"):
                blocks.append(store.attach(file, reader=reader))
        return [*blocks, *map(Receipt, self.receipts)]


def _with_readers(files: list[str], choices: list[str]) -> list[tuple[str, Reader | None]]:
    """Each choice names a file as it was attached, or by its name alone."""
    readers: dict[str, Reader] = {}
    for choice in choices:
        name, _, wanted = choice.rpartition("=")
        named = [file for file in files if name in (file, Path(file).name)]
        reader = next((r for r in get_args(Reader) if r == wanted), None)
        if not named or reader is None:
            allowed = ", ".join(get_args(Reader))
            raise typer.BadParameter(
                f"{choice!r} must be an attached file, then =, then one of {allowed}",
                param_hint="--reader",
            )
        readers |= dict.fromkeys(named, reader)
    return [(file, readers.get(file)) for file in files]

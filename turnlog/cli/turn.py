"""`turnlog run`: one turn, streamed to the terminal."""

import sys
from contextlib import suppress

from turnlog.api import Store
from turnlog.cli import terminal
from turnlog.cli.choices import Choices, agent_for
from turnlog.cli.terminal import note, one_line, out
from turnlog.cli.transcript import describe
from turnlog.errors import InvalidArgumentError, SessionNotFoundError
from turnlog.session.handle import Attachable
from turnlog.session.receipts import Receipt
from turnlog.sessions.blocks import Reader
from turnlog.sessions.events import AssistantMessage, Event, FilesDecided, ToolResult
from turnlog.sessions.payloads import well_formed
from turnlog.store import new_name

_CUT_SHORT = {
    "length": "The reply was cut short by the model's token limit.",
    "filtered": "The reply was cut short by the provider's content filter.",
}


def run_turn(
    store: Store,
    name: str | None,
    prompt: str,
    files: list[tuple[str, Reader | None]],
    receipts: list[str],
    given: Choices,
) -> None:
    if not (prompt or files or receipts):
        raise InvalidArgumentError("the message is empty: give some text or attach a file")
    session = None
    if name is not None:
        with suppress(SessionNotFoundError):
            session = store.session(name, create=False)
    # Whatever can be refused is tried before a session is started for it.
    agent = agent_for(given, session.settings if session else None, store.home)
    attach: list[Attachable] = []
    for file, reader in files:
        with terminal.working(f"Attaching {file}"):
            attach.append(store.attach(file, reader=reader))
    attach += map(Receipt, receipts)
    if session is None:
        session = store.session(new_name() if name is None else name)
        if name is None:
            note(f"New session. To continue it, add: --session {session.name}")
    printer = Printer()
    try:
        terminal.status("Reading the attachments" if attach else "")
        agent.run_sync(session, prompt, attach, printer)
    finally:
        printer.end_line()
        terminal.status("")


class Printer:
    """The model's text goes to standard output as it comes, and tool activity to standard error."""

    def __init__(self) -> None:
        self._held = ""
        self._mid_line = False

    def __call__(self, heard: str | Event) -> None:
        match heard:
            case str():
                # The first half of a CRLF or of a surrogate pair waits for the second.
                text = self._held + heard
                split = len(text) - (text[-1] == "\r" or "\ud800" <= text[-1] <= "\udbff")
                self._held = text[split:]
                self._print(text[:split])
            case FilesDecided():
                terminal.status("")
                for reading in heard.readings:
                    note(one_line(describe(reading)))
            case AssistantMessage():
                self.end_line()
                for call in heard.calls:
                    note(one_line(f"-> {call.name} {call.arguments}", 200))
                if heard.finish in _CUT_SHORT:
                    note(_CUT_SHORT[heard.finish])
            case ToolResult():
                shown = heard.text or ", ".join(block.name for block in heard.attachments)
                note(one_line(f"<- {shown}", 200))

    def end_line(self) -> None:
        self._print(self._held)
        self._held = ""
        if self._mid_line:
            self._print("\n")

    def _print(self, text: str) -> None:
        if text:
            out(well_formed(text), end="")
            sys.stdout.flush()
            self._mid_line = not text.endswith("\n")

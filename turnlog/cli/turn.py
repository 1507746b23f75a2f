"""`turnlog run`: one turn, streamed to the terminal."""

import sys
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from turnlog.api import Store
from turnlog.cli import terminal
from turnlog.cli.terminal import note, one_line, out
from turnlog.errors import InvalidArgumentError, SessionNotFoundError
from turnlog.runtime.agent import Agent
from turnlog.runtime.model import Model
from turnlog.runtime.read import read
from turnlog.sessions.events import AssistantMessage, Event, Settings, ToolResult
from turnlog.sessions.payloads import well_formed
from turnlog.store import new_name

DEFAULT_MODEL = "gpt-5.6-luna"

_CUT_SHORT = {
    "length": "The reply was cut short by the model's token limit.",
    "filtered": "The reply was cut short by the provider's content filter.",
}


class Choices(Struct, frozen=True):
    """What the user gave. None means whatever the session used last."""

    model: str | None
    base_url: str | None
    system: str | None
    tools: str | None
    workspace: Path | None


def run_turn(store: Store, name: str | None, prompt: str, files: list[str], given: Choices) -> None:
    if not prompt and not files:
        raise InvalidArgumentError("the message is empty: give some text or attach a file")
    session = None
    if name is not None:
        with suppress(SessionNotFoundError):
            session = store.session(name, create=False)
    # Whatever can be refused is tried before a session is started for it.
    agent = _agent(given, session.settings if session else None)
    blocks = []
    for file in files:
        with terminal.working(f"Attaching {file}"):
            blocks.append(store.attach(file))
    if session is None:
        session = store.session(new_name() if name is None else name)
        if name is None:
            note(f"New session. To continue it, add: --session {session.name}")
    printer = Printer()
    try:
        agent.run_sync(session, prompt, blocks, printer)
    finally:
        printer.end_line()


def _agent(given: Choices, last: Settings | None) -> Agent:
    model = Model(
        given.model or (last.model if last else DEFAULT_MODEL),
        given.base_url or (last.base_url if last else None),
        options=last.options if last else None,
    )
    had_read = last is None or any(tool.name == "read" for tool in last.tools)
    return Agent(
        model,
        system=given.system if given.system is not None else last.system if last else "",
        tools=[read] if given.tools == "read" or (given.tools is None and had_read) else [],
        workspace=given.workspace,
    )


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

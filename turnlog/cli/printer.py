"""Print a turn as it happens."""

import sys

from turnlog.cli import terminal
from turnlog.cli.terminal import note, one_line, out
from turnlog.replay.wording import describe, summary
from turnlog.sessions.control_events import Goal
from turnlog.sessions.events import (
    AssistantMessage,
    Compacted,
    Event,
    FilesDecided,
    RequestFailed,
    RequestSent,
    ToolResult,
    UserMessage,
    Withdrawn,
)
from turnlog.sessions.payloads import well_formed

_CUT_SHORT = {
    "length": "The reply was cut short by the model's token limit.",
    "filtered": "The reply was cut short by the provider's content filter.",
}


class Printer:
    """The model's text goes to standard output as it comes, and tool activity to standard error."""

    def __init__(self) -> None:
        self._held = ""
        self._mid_line = False
        self._failure = ""

    def __call__(self, heard: str | Event) -> None:
        match heard:
            case str():
                # The first half of a CRLF or of a surrogate pair waits for the second.
                text = self._held + heard
                split = len(text) - (text[-1] == "\r" or "\ud800" <= text[-1] <= "\udbff")
                self._held = text[split:]
                self._print(text[:split])
            case FilesDecided():
                for reading in heard.readings:
                    note(one_line(describe(reading)))
                    if reading.kind == "binary" and reading.name.lower().endswith(
                        (".heic", ".heif")
                    ):
                        note("To send it as an image, install turnlog[heic].")
            case AssistantMessage():
                if heard.finish == "failed" and heard.text:
                    self.end_line()
                    note("That reply broke off, and is set aside.")
                self.end_line()
                for call in heard.calls:
                    note(one_line(f"-> {call.name} {call.arguments}", 200))
                if heard.finish in _CUT_SHORT:
                    note(_CUT_SHORT[heard.finish])
            case RequestFailed():
                self.end_line()
                self._failure = heard.message
            case RequestSent():  # A failure that is the last is the command's own error.
                cause = self._failure.replace(heard.url, "the server")
                terminal.status(f"Trying again: {cause}" if cause else "Waiting for the model")
                self._failure = ""
            case Withdrawn() | Compacted() | Goal():
                note(one_line(summary(heard), 400))
            case UserMessage() if heard.submission:
                note(one_line(f"> {heard.text}", 100))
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

"""One session as the terminal drives it: messages, commands and approvals."""

import shlex
import sys
import termios
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from turnlog.api import Store
from turnlog.cli import terminal
from turnlog.cli.choices import Choices, agent_for
from turnlog.cli.envelope import Envelope
from turnlog.cli.printer import Printer
from turnlog.cli.terminal import note, out
from turnlog.errors import (
    ApprovalNeededError,
    FileNotStagedError,
    SessionBusyError,
    SessionNotFoundError,
)
from turnlog.session import Session
from turnlog.session.ownership import Ownership
from turnlog.sessions.control_events import ModelChosen
from turnlog.sessions.recorded_events import ItemsAdded, RecordedRequest
from turnlog.store import new_name


class Conversation:
    """A new session is started only once there is something that it accepts."""

    def __init__(self, store: Store, name: str | None, given: Choices) -> None:
        self.store = store
        self._name = name
        self._given = given
        self.session: Session | None = None
        if name is not None:
            with suppress(SessionNotFoundError):
                self.session = store.session(name, create=False)
        self.agent = agent_for(given, self.session, store.home)
        if self.session and _is_another_programs(self.session):
            note("This session records another program. The model will not see that history.")
        if self.session and given.names_a_model and self.session.journal.control().model:
            self.session.journal.transact(lambda: [ModelChosen("", "")])  # A flag outranks /model.

    def send(self, envelope: Envelope, id: str | None = None) -> None:
        if envelope.receipts and self.session is None:
            raise FileNotStagedError("a new session has no receipts (FILE_NOT_STAGED)")
        attach = envelope.attachments(self.store)
        session = self._started()
        if not envelope.is_command:
            terminal.status("Reading the attachments" if attach else "")
            run = partial(self.agent.run_sync, id=id, take_over=self._given.take_over)
            self._drive(partial(run, session, envelope.text, attach))
            return
        out(self.agent.command(session, envelope.text, attach))
        with suppress(SessionBusyError):  # Then its owner does whatever the command left to do.
            if session.journal.control().has_work:
                self.resume()
            else:  # So that the next turn has the options that came with the command.
                with closing(Ownership(session.journal)):
                    if not session.journal.standing.calls:
                        self.agent.configure(session, session.journal.control().model)

    def resume(self) -> bool:
        """Whether the model had anything to reply to."""
        take_over = self._given.take_over
        return bool(
            self._drive(partial(self.agent.resume_sync, self._started(), take_over=take_over))
        )

    def _resuming(self, call_id: str) -> list[str]:
        """With the options that a session does not keep."""
        given, words = (
            self._given,
            ["turnlog", "resume", self._started().name, "--approve", call_id],
        )
        if given.workspace:
            words += ["--workspace", str(self.agent.workspace), "--permissions", given.permissions]
        if given.config:
            words += ["--config", str(given.config)]
        return [*words, "--home", str(self.store.home)]

    def _started(self) -> Session:
        if self.session is None:
            self.session = self.store.session(new_name() if self._name is None else self._name)
            if self._name is None:
                note(f"New session. To continue it, add: --session {self.session.name}")
        return self.session

    def _drive(self, run: Callable[[Printer], object]) -> object:
        session, printer = self._started(), Printer()
        while True:
            try:
                return run(printer)
            except ApprovalNeededError as waiting:
                if not (sys.stdin.isatty() and sys.stderr.isatty()):
                    how = shlex.join(self._resuming(session.inbox.approvals()[0].id))
                    raise ApprovalNeededError(f"{waiting}. Go on with: {how} (or --deny)") from None
                _ask(session)
                run = partial(self.agent.resume_sync, session)
            finally:
                printer.end_line()
                terminal.status("")


def _is_another_programs(session: Session) -> bool:
    first = () if session.settings else session.transcript(1, 2)
    return any(isinstance(entry.event, RecordedRequest | ItemsAdded) for entry in first)


def _ask(session: Session) -> None:
    for call in session.inbox.approvals():
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before is no answer to this.
        note(f"{call.name} {call.arguments}\nAllow this? [y/N, or say why not] ", end="")
        answer = sys.stdin.readline().strip()
        if answer.lower() in ("y", "yes"):
            session.inbox.approve(call.id)
        else:
            session.inbox.deny(call.id, "" if answer.lower() in ("n", "no") else answer)

"""Steer a session from outside. These calls work whether or not anyone, anywhere, is running it."""

import secrets
from collections.abc import Iterable

from turnlog.errors import InvalidArgumentError, KeyReusedError, NotWaitingError
from turnlog.session.admission import Attachable, compose, listed, redeem
from turnlog.session.journal import Journal
from turnlog.sessions.blocks import ToolCall
from turnlog.sessions.control_events import (
    ApprovalDecided,
    CancelAsked,
    Mode,
    Steered,
    Submitted,
    Unqueued,
)
from turnlog.sessions.events import Event, UserMessage
from turnlog.sessions.payloads import well_formed

MAX_WAITING = 1000


class Inbox:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def submit(
        self,
        text: str,
        attach: Iterable[Attachable] = (),
        *,
        mode: Mode = "queue",
        id: str | None = None,
    ) -> str:
        """Add a message, and return its id. A retry with the same `id` is logged once.

        A steer joins the running turn at its next step. A follow-up starts the next turn, ahead
        of what is queued.
        """
        attach = listed(attach)
        if id is not None and self.logged(id, text, len(attach)):
            return well_formed(id)
        with self._journal.home.objects.pins.keeping():
            return self.add(compose(self._journal, text, attach), mode=mode, id=id)

    def add(self, message: UserMessage, *, mode: Mode = "queue", id: str | None = None) -> str:
        """`submit`, for a message that is already composed."""
        submission = secrets.token_hex(6) if id is None else well_formed(id)

        def add() -> list[Event]:
            if len(self._journal.control().inbox) >= MAX_WAITING:
                raise InvalidArgumentError(f"{MAX_WAITING} messages are already waiting")
            if id is not None and self.logged(submission, message.text, len(message.attachments)):
                return []
            redeem(self._journal, message.receipts)
            return [Submitted(message.blocks, submission, mode, message.receipts)]

        self._journal.transact(add, key=key_of(submission))
        return submission

    def logged(self, submission: str, text: str, files: int) -> bool:
        """Whether a message with this id is in the log already."""
        earlier = self._journal.logged_with(key_of(submission))
        said = earlier.event if earlier and not earlier.erased_by else None
        if isinstance(said, Submitted | UserMessage) and (said.text, len(said.attachments)) != (
            well_formed(text),
            files,
        ):
            raise KeyReusedError(f"submission {submission!r} was a different message")
        return earlier is not None

    def waiting(self) -> list[Submitted]:
        """In the order in which they will be taken."""
        self._journal.catch_up()
        return [waiting.submission for waiting in self._journal.control().inbox]

    def remove(self, submission: str) -> None:
        self._change(Unqueued(submission))

    def steer(self, submission: str) -> None:
        """Turn a waiting message into a steer."""
        self._change(Steered(submission))

    def cancel(self) -> bool:
        """Ask for the turn to stop, and say whether there was one. What is queued then goes on."""
        journal = self._journal
        journal.catch_up()
        return bool(journal.transact(lambda: [CancelAsked()] * journal.standing.unfinished))

    def approvals(self) -> list[ToolCall]:
        """The calls that wait for a decision."""
        self._journal.catch_up()
        return [call for state, call in self._journal.open_calls() if state.approval == "asked"]

    def approve(self, call_id: str) -> None:
        self._decide(ApprovalDecided(call_id, True))

    def deny(self, call_id: str, reason: str = "") -> None:
        self._decide(ApprovalDecided(call_id, False, reason))

    def _change(self, event: Unqueued | Steered) -> None:
        def change() -> list[Event]:
            if event.id not in [submission.id for submission in self.waiting()]:
                raise NotWaitingError(f"no message with the id {event.id!r} is waiting")
            return [event]

        self._journal.transact(change)

    def _decide(self, event: ApprovalDecided) -> None:
        def decide() -> list[Event]:
            if event.call_id not in [call.id for call in self.approvals()]:
                raise NotWaitingError(f"no call with the id {event.call_id!r} waits for approval")
            return [event]

        self._journal.transact(decide)


def key_of(submission: str) -> str:
    return f"submission/{well_formed(submission)}"

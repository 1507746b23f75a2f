"""What a run gives back to its caller, among all the turns that it may have run."""

from turnlog.errors import ProviderError, TurnCancelledError
from turnlog.session import Session
from turnlog.session.inbox import key_of
from turnlog.sessions.events import (
    AssistantMessage,
    Ending,
    Event,
    TurnEnded,
    TurnRetried,
    UserMessage,
)


class Outcome:
    """Follows the turn of the caller's own message. With no such message, it follows the latest."""

    def __init__(self, message: UserMessage | None = None) -> None:
        self.submission: str | None = None
        """The message's id, if it had to wait in the inbox."""
        self._message = message
        self._following = message is None
        self._ending: Ending | None = None
        self._reply: AssistantMessage | None = None

    @classmethod
    def of_retry(cls, session: Session, submission: str) -> "Outcome":
        """For a message that is logged already. If its turn was the last and failed, try again."""
        logged = session.journal.logged_with(key_of(submission))
        assert logged is not None
        outcome = cls(logged.event if isinstance(logged.event, UserMessage) else UserMessage.of(""))
        outcome.submission, superseded = submission, False
        for entry in session.transcript(logged.version - 1):
            superseded |= bool(outcome._ending) and isinstance(entry.event, UserMessage)
            if outcome.answered or superseded:
                break
            outcome.hear(entry.event)
        if outcome._ending == "failed" and not superseded:
            session.append(TurnRetried())
        return outcome

    @property
    def answered(self) -> bool:
        return self._message is not None and self._ending == "done"

    def hear(self, event: Event) -> None:
        match event:
            case UserMessage() if self._message and not self._ending and not self._following:
                own = (
                    event.submission == self.submission
                    if event.submission
                    else event.text == self._message.text
                )
                self._following = own
            case TurnRetried() if self._ending == "failed":
                self._following, self._ending = True, None
            case AssistantMessage() if self._following:
                self._reply = event
            case TurnEnded() if self._following:
                self._ending, self._following = event.ending, self._message is None

    def result(self) -> AssistantMessage | None:
        if self._ending == "cancelled":
            raise TurnCancelledError("the turn was cancelled")
        if self._message and self._ending in ("failed", "interrupted"):
            raise ProviderError("this message's turn did not finish, and the session has moved on")
        return self._reply

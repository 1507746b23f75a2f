"""Ask another model what a recorded request asked."""

from msgspec import Struct

from turnlog.errors import ErasedError, ProviderError, RequestNotFoundError
from turnlog.projections.summaries import asks_for_summary
from turnlog.runtime.client import Client
from turnlog.runtime.model import Model
from turnlog.session import Session
from turnlog.sessions.events import AssistantMessage, RequestFailed, RequestSent, Settings


class Comparison(Struct, frozen=True):
    fork: str
    """The session in which the other model was asked."""
    models: tuple[str, str]
    replies: tuple[AssistantMessage | None, AssistantMessage]
    """The recorded one, if that request got any, and the new one."""


def recorded(session: Session, number: int) -> tuple[int, Settings, AssistantMessage | None]:
    """The last version before a request, the settings that it was made with, and its reply."""
    found, settings, reply = None, None, None
    for entry in session.transcript():
        match entry.event:
            case Settings() if found is None:
                settings = entry.event
            case RequestSent(aside=False) if entry.request == number:
                found = None if asks_for_summary(entry.event) else entry.version - 1
            case AssistantMessage() if entry.request == number:
                reply = entry.event
    if found is None or settings is None:
        raise RequestNotFoundError(
            f"session {session.name!r} has no request {number} that turnlog made for a turn"
        )
    if erased_by := session.journal.history.record(found + 1).erased_by:
        raise ErasedError(
            f"request {number} was erased by event {erased_by}, so it cannot be sent again"
        )
    return found, settings, reply


async def ask(fork: Session, model: Model) -> AssistantMessage:
    """One attempt. The tools that the reply asks for are not run."""
    request, reply, client = fork.log_request(), model.new_reply(), Client()
    try:
        await client.send(model, request, reply, lambda _: None)
        message = reply.finished()
    except ProviderError as error:
        fork.append(RequestFailed(str(error), error.status))
        fork.recover("failed")
        raise
    finally:
        await client.aclose()
    fork.append(message)
    fork.recover()
    return message

"""Commands take the whole envelope, text and attachments together, or visibly refuse it.

A handler only says what should be logged. So a refusal, whoever makes it, changes nothing.
"""

import secrets
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from turnlog.errors import CommandRefusedError
from turnlog.projections.control import Control
from turnlog.session import Session
from turnlog.session.admission import COMMAND, Attachable, listed
from turnlog.sessions.blocks import Attachment
from turnlog.sessions.control_events import CommandRan, Mode, Submitted
from turnlog.sessions.events import Event, UserMessage

if TYPE_CHECKING:
    from turnlog.runtime.agent import Agent


class Invocation(Struct, frozen=True):
    agent: "Agent"
    session: Session
    state: Control
    text: str
    """What follows the command's name."""
    attachments: tuple[Attachment, ...]

    def message(self, text: str, mode: Mode = "follow_up") -> Submitted:
        """An event that sends `text` to the model, with the attachments."""
        blocks = UserMessage.of(*([text] if text else []), *self.attachments).blocks
        return Submitted(blocks, secrets.token_hex(6), mode)

    def refuse_attachments(self, form: str) -> None:
        if self.attachments:
            raise CommandRefusedError(f"{form} takes no attachments, so nothing was done")


class Answer(Struct, frozen=True):
    """What to tell the user, and the events to log, all or none."""

    text: str
    events: tuple[Event, ...] = ()


class Command(Struct, frozen=True):
    """`handler` may raise CommandRefusedError. It is called again if the session moves on first."""

    name: str
    handler: Callable[[Invocation], Answer | str]
    help: str = ""
    accepts_attachments: bool = False


def run_command(agent: "Agent", session: Session, line: str, attach: Iterable[Attachable]) -> str:
    parsed, attach = COMMAND.fullmatch(line), listed(attach)
    if not parsed or (command := agent.commands.get(parsed[1])) is None:
        known = ", ".join(f"/{name}" for name in agent.commands)
        raise CommandRefusedError(f"{line[:40]!r} is not a command. The commands are: {known}")
    if attach and not command.accepts_attachments:
        raise CommandRefusedError(f"/{command.name} takes no attachments, so nothing was done")
    session.journal.catch_up()
    # A receipt that only a command cites is not used up.
    blocks = tuple(session.compose(line, attach).attachments)

    def decide() -> list[Event]:
        answer = command.handler(
            Invocation(agent, session, session.journal.control(), (parsed[2] or "").strip(), blocks)
        )
        answer = Answer(answer) if isinstance(answer, str) else answer
        # Erasure follows these links to every copy of the line, and of a goal that it quotes.
        goal, own = session.journal.control().goal, (session.version + 1,)
        quoted = goal.sources if goal and goal.objective in answer.text else ()
        made = [e if e.sources else replace(e, sources=own) for e in answer.events]
        return [CommandRan(line, answer.text, sources=quoted), *made]

    ran = session.journal.transact(decide)[0]
    assert isinstance(ran, CommandRan)
    return ran.answer

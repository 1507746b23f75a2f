"""Holds: while one is in force, nothing of a session or its subagents is erased or collected."""

import getpass
import os

from turnlog.errors import InvalidArgumentError
from turnlog.projections import custody
from turnlog.projections.lineage import Lineage
from turnlog.session.home import Home
from turnlog.sessions.audit_events import Held, Released
from turnlog.sessions.events import Event


def hold(home: Home, session: str, by: str | None, reason: str) -> None:
    """Holding a held session again logs the new reason. One release ends it."""
    home.log.announce(lambda: Held(home.history(session).stream, who(by), reason), home.actor)


def release(home: Home, session: str, by: str | None, reason: str) -> None:
    def decide() -> Event:
        if (stream := home.history(session).stream) not in custody.holds(home.log):
            raise InvalidArgumentError(f"session {session!r} is not held")
        return Released(stream, who(by), reason)

    home.log.announce(decide, home.actor)


def held_streams(home: Home, lineage: Lineage) -> dict[str, str]:
    """Each stream that a hold covers, and the stream that the hold is on."""
    held = custody.holds(home.log)
    return {covered: stream for stream in held for covered in lineage.with_children([stream])}


def who(given: str | None) -> str:
    try:
        return given or getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user that has no name.
        return f"uid {os.getuid()}"

"""`Store`, the one object that a program needs."""

from collections.abc import Callable

from turnlog.projections.recipes import Request
from turnlog.replay.diff import Diff, diff
from turnlog.replay.requests import rebuild
from turnlog.replay.verify import Report, verify
from turnlog.sessions.payloads import well_formed
from turnlog.store import BaseStore


class Store(BaseStore):
    """Sessions and their attachments, in one folder. Threads and processes may share it."""

    def request(self, session: str, number: int) -> Request:
        """Attempt `number`, counting from 1, exactly as it was sent."""
        [rebuilt], _ = rebuild(self.history(session), self.objects, number)
        return rebuilt.request

    def diff(self, session: str, first: int, second: int) -> Diff:
        """Where two attempts first differ, and the event that made them differ."""
        return diff(self.history(session), self.objects, first, second)

    def verify(
        self, session: str | None = None, *, progress: Callable[[int], None] | None = None
    ) -> Report:
        """Check one session, or all. Damage is reported, not raised."""
        return verify(self.log, self.objects, session and well_formed(session), progress)

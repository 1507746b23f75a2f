"""A session's whole history: the prefixes that it inherits by forking, then its own stream.

A fork's versions go on from the point where it was made, so within one history a version alone
names an event.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from turnlog.errors import DamageError
from turnlog.sessions.events import SessionStarted
from turnlog.sessions.log import Log
from turnlog.sessions.records import Position, Record


class History:
    def __init__(self, log: Log, name: str, stream: str) -> None:
        self.log = log
        self.name = name
        self.stream = stream
        self.forks: list[Position] = []
        """The last event that it inherits from each ancestor, oldest first."""
        with self.naming_damage():
            self.start = start = log.first(stream)
            self.started = (
                start.event if isinstance(start.event, SessionStarted) else SessionStarted(name)
            )
            while (parent := start.header.parent) is not None:
                if parent.version != start.version - 1 or not log.holds(parent):
                    detail = "the event that it was forked from is missing or changed"
                    raise DamageError("chain", detail, start.version)
                self.forks.insert(0, parent)
                start = log.first(parent.stream)

    def read(self, after: int = 0, upto: int | None = None) -> Iterator[Record]:
        """The events with versions in (after, upto]."""
        with self.naming_damage():
            for fork in self.forks:
                last = fork.version if upto is None else min(fork.version, upto)
                if after < last:
                    yield from self.log.read(fork.stream, after, last)
                    after = last
            if self.log.recorder.has(self.stream, after + 1) if upto is None else after < upto:
                yield from self.log.read(self.stream, after, upto)

    def record(self, version: int) -> Record:
        [record] = self.read(version - 1, version)
        return record

    def includes(self, position: Position) -> bool:
        """Whether this very event is part of the history."""
        inherited = any(
            fork.stream == position.stream and fork.version >= position.version
            for fork in self.forks
        )
        with self.naming_damage():
            return (inherited or position.stream == self.stream) and self.log.holds(position)

    @contextmanager
    def naming_damage(self) -> Iterator[None]:
        """Put this session's name on any damage that is found."""
        try:
            yield
        except DamageError as error:
            error.session = self.name
            raise

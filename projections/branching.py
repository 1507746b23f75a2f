"""Fold many histories, reading the events that forks share only once."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, Self, TypeVar

from turnlog.sessions.history import History


class Walker(Protocol):
    def walk(self, after: int) -> Iterator[int]:
        """Take in its history's events after this version, and give the version of each."""

    def branch(self, history: History) -> Self | None:
        """One for a fork that is made at the event just given, if its state can be shared."""


_W = TypeVar("_W", bound=Walker)
_T = TypeVar("_T")


def walk(histories: Iterable[History], begin: Callable[[History], _W]) -> None:
    """`begin` makes a walker that starts from nothing. Parents should come before their forks."""
    waiting = {history.stream: history for history in histories}
    forks: dict[tuple[str, int], list[History]] = defaultdict(list)
    for history in waiting.values():
        for point in history.forks[-1:]:
            forks[point.stream, point.version].append(history)

    def branches(walker: _W, stream: str, after: int) -> Iterator[tuple[_W, str, int]]:
        for version in walker.walk(after):
            for fork in forks.get((stream, version), ()):
                if fork.stream in waiting and (branch := walker.branch(fork)):
                    del waiting[fork.stream]
                    yield branch, fork.stream, version

    for stream in list(waiting):
        if root := waiting.pop(stream, None):
            stack = [branches(begin(root), stream, 0)]  # Forks may go deeper than Python's own.
            while stack:
                if found := next(stack[-1], None):
                    stack.append(branches(*found))
                else:
                    stack.pop()


def copied(state: _T) -> _T:
    """With lists, sets and dicts of its own, and everything else shared."""
    twin = copy.copy(state)
    for name, value in vars(state).items():
        if isinstance(value, list | set | dict):
            setattr(twin, name, copy.copy(value))
    return twin

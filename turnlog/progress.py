"""How a long job tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is done, and how much there is: 0 if that is unknown."""


def unheard(doing: str, done: int, total: int) -> None:
    """For a caller that does not care."""

"""The host's log, and how any exception becomes something that a client may be told."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from turnlog.errors import TurnlogError
from turnlog.host.refusals import Problem

logger = logging.getLogger("turnlog.host")


class Attempt(Struct):
    error: Exception | None = None


@contextmanager
def survived(failure: str) -> Iterator[Attempt]:
    """For work that no one waits for, whose failure must not end the host."""
    attempt = Attempt()
    try:
        yield attempt
    except Exception as error:
        attempt.error = error
        logger.warning("%s code=%s", failure, problem_of(error).code)


def problem_of(error: Exception) -> Problem:
    """A fault of our own is logged too."""
    if isinstance(error, TurnlogError):
        return Problem(error.code, str(error))
    return unexpected(whereabouts(error))


def whereabouts(error: Exception) -> str:
    """Its type and frames. Its message is left out: it may quote anyone."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


def unexpected(where: str) -> Problem:
    logger.error("unexpected %s", where)
    return Problem("INTERNAL", "the host met a fault of its own. Its log says where.")

"""The host's log, and how any exception becomes something that a client may be told."""

import logging
import traceback

from turnlog.errors import TurnlogError
from turnlog.host.refusals import Problem

logger = logging.getLogger("turnlog.host")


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

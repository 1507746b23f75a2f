"""The folds trust what a store wrote. On forged events, whose hashes are right, they can fail in
any way, and an audit must report that as damage."""

from collections.abc import Iterator
from contextlib import contextmanager

from turnlog.errors import DamageError, ErasedError, TurnlogError


@contextmanager
def readable(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise as_damage(error, "payload", what) from error


def as_damage(error: Exception, check: str, what: str) -> DamageError:
    """Raises the error again if it says nothing of the data."""
    if isinstance(error, DamageError):
        return error
    if isinstance(error, ErasedError):
        return DamageError(check, str(error))
    if isinstance(error, TurnlogError | OSError | MemoryError):
        raise error
    return DamageError(check, f"{what} cannot be read: {error!r:.200}")

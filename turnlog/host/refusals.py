"""The host's own errors, and the HTTP status of every error."""

from msgspec import Struct

from turnlog.errors import TurnlogError


class UnauthorizedError(TurnlogError):
    code = "UNAUTHORIZED"


class ForbiddenError(TurnlogError):
    code = "FORBIDDEN"


class WrongMediaTypeError(TurnlogError):
    code = "WRONG_MEDIA_TYPE"


class TusVersionError(TurnlogError):
    code = "TUS_VERSION"


class ShuttingDownError(TurnlogError):
    code = "SHUTTING_DOWN"


class Problem(Struct, frozen=True):
    """The body of every error. `code` is stable."""

    code: str
    message: str


class RelayedError(TurnlogError):
    """What another process raised."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.code = problem.code  # type: ignore[misc]


_CODES = {
    400: "INVALID_ARGUMENT INVALID_EVENT",
    401: "UNAUTHORIZED",
    403: "FORBIDDEN",
    404: "NOT_FOUND SESSION_NOT_FOUND REQUEST_NOT_FOUND NOT_WAITING",
    409: "SESSION_EXISTS SESSION_BUSY VERSION_CONFLICT KEY_REUSED UPLOAD_CONFLICT NEWER_FORMAT "
    "HELD",
    410: "ERASED",
    412: "TUS_VERSION",
    413: "BODY_TOO_LARGE",
    415: "WRONG_MEDIA_TYPE",
    422: "ATTACHMENT_FAILED IMAGE_REFUSED FILE_NOT_STAGED COMMAND_REFUSED INVALID_CONFIG",
    503: "SHUTTING_DOWN STORAGE_FAILED",
    507: "DISK_FULL",
}
STATUSES = {code: status for status, codes in _CODES.items() for code in codes.split()}
"""Any other code is a 500."""

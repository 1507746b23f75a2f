"""Every error that turnlog raises on purpose. Codes are stable; messages are for people."""

from typing import ClassVar


class TurnlogError(Exception):
    """The base of them all. The message names the cause and, where there is one, the remedy."""

    code: ClassVar[str] = "ERROR"


class InvalidArgumentError(TurnlogError, ValueError):
    """A name, address, version or tool definition cannot be used."""

    code = "INVALID_ARGUMENT"


class InvalidEventError(TurnlogError, ValueError):
    """An event is malformed, or may not come next. Nothing was written."""

    code = "INVALID_EVENT"


class VersionConflictError(TurnlogError):
    """The session is not at the version that the writer expected. Nothing was written."""

    code = "VERSION_CONFLICT"


class SessionBusyError(TurnlogError):
    """Another owner is running the session."""

    code = "SESSION_BUSY"


class NotWaitingError(TurnlogError, LookupError):
    """The message or the call has already been taken, removed or decided."""

    code = "NOT_WAITING"


class CommandRefusedError(TurnlogError):
    """Nothing was changed, and no receipt was used up."""

    code = "COMMAND_REFUSED"


class ApprovalNeededError(TurnlogError):
    """The turn is not over. It goes on when the session is resumed after a decision."""

    code = "APPROVAL_NEEDED"


class ToolMissingError(TurnlogError):
    """An approved call is for a tool that this agent lacks. It stays open for one that has it."""

    code = "TOOL_MISSING"


class TurnCancelledError(TurnlogError):
    code = "TURN_CANCELLED"


class KeyReusedError(TurnlogError):
    """An idempotency key was used before for other events. Nothing was written."""

    code = "KEY_REUSED"


class StoreNotFoundError(TurnlogError, LookupError):
    code = "STORE_NOT_FOUND"


class SessionNotFoundError(TurnlogError, LookupError):
    code = "SESSION_NOT_FOUND"


class SessionExistsError(TurnlogError):
    code = "SESSION_EXISTS"


class RequestNotFoundError(TurnlogError, LookupError):
    code = "REQUEST_NOT_FOUND"


class ErasedError(TurnlogError, LookupError):
    """What was asked for is gone, and an erasure event accounts for it."""

    code = "ERASED"


class HeldError(TurnlogError):
    """A hold forbids the erasure. Nothing was changed."""

    code = "HELD"


class ImportRefusedError(TurnlogError):
    """A sound bundle does not agree with what the store has. Nothing was changed."""

    code = "IMPORT_REFUSED"


class ReplayMismatchError(TurnlogError):
    """A request is not among those that were recorded. The message says how it differs."""

    code = "REPLAY_MISMATCH"


class NewerFormatError(TurnlogError):
    """The store, or an event that shapes the request, needs a later release."""

    code = "NEWER_FORMAT"


class StorageError(TurnlogError):
    """The disk or the database refused an operation."""

    code = "STORAGE_FAILED"


class DiskFullError(StorageError):
    code = "DISK_FULL"


class DamageError(TurnlogError):
    """Stored data failed a check. `version` is the event at fault, where one is known."""

    code = "DAMAGED"

    def __init__(
        self, check: str, detail: str, version: int | None = None, session: str | None = None
    ) -> None:
        super().__init__(check, detail, version, session)
        self.check = check
        self.detail = detail
        self.version = version
        self.session = session

    def __str__(self) -> str:
        place = {"bundle": "the bundle", "checkpoint": "the record"}.get(self.check, "the store")
        place = place if self.session is None else f"session {self.session!r}"
        if self.version is not None:
            place += f", event {self.version}"
        return f"{place}: {self.check} check failed: {self.detail}"


class AttachmentError(TurnlogError):
    """A file cannot be attached, or a block does not match what the store holds."""

    code = "ATTACHMENT_FAILED"


class ImageError(AttachmentError):
    """An image is damaged, mislabelled or over a limit."""

    code = "IMAGE_REFUSED"


class FileNotStagedError(TurnlogError, LookupError):
    """A receipt is unknown, used, expired or another session's. Nothing was written."""

    code = "FILE_NOT_STAGED"


class NotFoundError(TurnlogError):
    code = "NOT_FOUND"


class BodyTooLargeError(TurnlogError):
    code = "BODY_TOO_LARGE"


class UploadConflictError(TurnlogError):
    code = "UPLOAD_CONFLICT"


class ConfigError(TurnlogError):
    code = "INVALID_CONFIG"


class ProviderError(TurnlogError):
    """A request got no complete reply. `status` is the HTTP status, if it was an error.

    `passing` means that the same request may succeed later, after `wait` seconds if that is given.
    `body` is what the provider said, whole.
    """

    code = "PROVIDER_FAILED"

    def __init__(
        self,
        message: str,
        status: int | None = None,
        *,
        passing: bool = False,
        wait: float | None = None,
        body: str = "",
    ) -> None:
        super().__init__(message)
        self.status = status
        self.passing = passing
        self.wait = wait
        self.body = body


class StepLimitError(TurnlogError):
    """The model was still calling tools when the turn ran out of steps."""

    code = "STEP_LIMIT"


class ToolError(TurnlogError):
    """Raised by a tool to give the model this message as a failed result."""

    code = "TOOL_FAILED"

    def __init__(self, message: str, sources: tuple[str, ...] = ()) -> None:
        """`sources` are the ids of the attachments that the message names."""
        super().__init__(message)
        self.sources = sources

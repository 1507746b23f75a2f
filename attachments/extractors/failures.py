"""Why a file has no text."""

from typing import Literal

from turnlog.errors import TurnlogError

Reason = Literal["encrypted", "no_text", "too_large", "unparseable", "outage"]


class ExtractionError(TurnlogError):
    """Only an `outage` may pass. The message is a clause with no name, path or parser's words."""

    code = "EXTRACTION_FAILED"

    def __init__(self, reason: Reason, cause: str) -> None:
        super().__init__(reason, cause)
        self.reason: Reason = reason
        self.cause = cause

    def __str__(self) -> str:
        return self.cause


def encrypted() -> ExtractionError:
    return ExtractionError("encrypted", "it is encrypted or protected by a password")


def damaged() -> ExtractionError:
    return ExtractionError("unparseable", "it is damaged or truncated, and cannot be parsed")

"""What the readers of all providers' replies share. None of them does any I/O."""

import json
from abc import ABC, abstractmethod
from typing import Any

from msgspec import Raw

from turnlog.errors import ProviderError
from turnlog.sessions.blocks import ToolCall
from turnlog.sessions.events import AssistantMessage, Finish, Usage
from turnlog.sessions.payloads import to_json, well_formed

Json = dict[str, Any]

# Unlike msgspec, this takes half of a surrogate pair, which is how some servers split an emoji.
# Numbers with a fraction keep their spelling.
loads = json.JSONDecoder(parse_float=lambda text: Raw(text), parse_constant=lambda _: None).decode


class Reply(ABC):
    """Feed it each JSON document of a reply in order, streamed or whole."""

    format_name: str

    def __init__(self) -> None:
        self.usage: Usage | None = None
        self.finish: Finish | None = None
        self._call_ids: set[str] = set()

    def feed(self, document: str) -> str | None:
        """Returns the text that this document adds, or None if it only keeps the line open."""
        try:
            parsed = loads(document)
            if parsed.get("error") or parsed.get("type") == "error":
                raise reported_error(document)
            if not isinstance(text := self._read(parsed), str | None):
                raise TypeError("its text is not a string")
            return text
        except _MALFORMED as error:
            detail = f"the reply is not in the {self.format_name} format: {document[:200]!r}"
            raise ProviderError(detail) from error

    def finished(self) -> AssistantMessage:
        if self.finish is None:
            raise ProviderError("the reply stopped before it was complete", passing=True)
        try:
            return self._message(self.finish)
        except _MALFORMED as error:
            raise ProviderError(f"the reply is not in the {self.format_name} format") from error

    def so_far(self, finish: Finish) -> AssistantMessage | None:
        """What arrived of a reply that did not finish, if anything did."""
        try:
            message = self._message(finish)
        except _MALFORMED:
            return None
        return message if message.blocks or message.extra else None

    def _message(self, finish: Finish) -> AssistantMessage:
        self._call_ids.clear()
        return self._assemble(finish)

    def _call(
        self, call_id: object, name: object, arguments: str, extra: dict[str, Raw]
    ) -> ToolCall:
        unique = well_formed(str(call_id or ""))
        while not unique or unique in self._call_ids:  # A result needs an id of its own to answer.
            unique = f"{unique or 'call'}_{len(self._call_ids)}"
        self._call_ids.add(unique)
        return ToolCall(unique, well_formed(str(name or "unnamed")), well_formed(arguments), extra)

    def _count(self, input: object, output: object, cached: object) -> None:
        counts = (n if type(n) is int and 0 < n < 2**53 else 0 for n in (input, output, cached))
        self.usage = Usage(*counts)

    @abstractmethod
    def _read(self, document: Json) -> str | None: ...

    @abstractmethod
    def _assemble(self, finish: Finish) -> AssistantMessage: ...


_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError)


def present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def raw_fields(fields: Json, *ours: str) -> dict[str, Raw]:
    return {key: Raw(to_json(value)) for key, value in fields.items() if key not in ours}


def reported_error(document: str) -> ProviderError:
    """An error that arrives after HTTP 200 is a fault of the server's, unless it says otherwise."""
    message = f"the provider reported an error: {error_message(document)}"
    lasting = "invalid_request" in document or is_out_of_quota(document)
    return ProviderError(message, passing=not lasting, body=document)


def is_out_of_quota(body: str) -> bool:
    return any(
        sign in body.lower()
        for sign in ("insufficient_quota", "spend limit", "spend_limit", "usage limit")
    )


def error_message(body: str) -> str:
    """The sentence in an error body, or else the body."""
    try:
        error = loads(body)
        error = error[0] if isinstance(error, list) else error
        error = error.get("error") or error
        return str(error if isinstance(error, str) else error["message"])
    except _MALFORMED:
        return body.strip()

"""Events to JSON and back. Writing goes through the reader, so what is accepted always loads."""

from typing import Any

import msgspec

from turnlog.errors import InvalidEventError
from turnlog.sessions import control_events as control_events  # Registers their types.
from turnlog.sessions.blocks import object_ids
from turnlog.sessions.events import EVENT_TYPES, Event, Opaque, WithBlocks

MAX_PAYLOAD_BYTES = 256 * 2**20

_encode = msgspec.json.Encoder().encode
_decoders = {name: msgspec.json.Decoder(event) for name, event in EVENT_TYPES.items()}
_WRITABLE = frozenset(EVENT_TYPES.values())
_opaque = msgspec.json.Decoder(Opaque)


def decode(event_type: str, payload: bytes) -> Event:
    """Raises ValueError if the payload does not fit its type."""
    if not payload.isascii():
        payload.decode()  # msgspec does not check the UTF-8 of raw fields.
    return _decoders.get(event_type, _opaque).decode(payload)


def load(event_type: str, payload: bytes) -> Event:
    """For stored events. One that does not fit its type holds some later release's value."""
    try:
        return decode(event_type, payload)
    except msgspec.ValidationError:
        return _opaque.decode(payload)


def admit(event: Event) -> tuple[Event, bytes]:
    """The event as every later reader will see it, and its payload."""
    if type(event) not in _WRITABLE:
        raise InvalidEventError(f"expected an event such as UserMessage, not {type(event)}")
    try:
        payload = _payload(event)
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"it is over {MAX_PAYLOAD_BYTES >> 20} MiB; attach it as a file")
        event = decode(event.type, payload)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidEventError(f"invalid {event.type} event: {error}") from error
    if b'"attachment_id"' in payload and isinstance(event, WithBlocks):
        named = [object_id for block in event.attachments for object_id in object_ids(block)]
        event = msgspec.structs.replace(event, sources=(*dict.fromkeys([*event.sources, *named]),))
        payload = _payload(event)
    return event, payload


def _payload(event: Event) -> bytes:
    """Without the tag, which is stored beside the header."""
    fields = to_json(event)[len('{"type":"",') + len(event.type) :]
    return b"{" + (fields or b"}")


def to_json(value: object) -> bytes:
    """Compact JSON in UTF-8, in which any lone surrogate has become U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(_mended(value))


def well_formed(text: str) -> str:
    """Join surrogate pairs, and replace lone surrogates with U+FFFD."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _mended(value: Any) -> Any:
    match value:
        case str():
            return well_formed(value)
        case list() | tuple():
            return [_mended(item) for item in value]
        case dict():
            return {_mended(key): _mended(item) for key, item in value.items()}
        case msgspec.Struct():
            return msgspec.structs.replace(value, **_mended(msgspec.structs.asdict(value)))
    return value

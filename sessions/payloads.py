"""Events to JSON and back. Writing goes through the reader, so what is accepted always loads."""

from typing import Any

import msgspec

from turnlog.errors import InvalidEventError
from turnlog.sessions import audit_events as audit_events  # Registers their types.
from turnlog.sessions import control_events as control_events
from turnlog.sessions import recorded_events as recorded_events
from turnlog.sessions.blocks import TextBlock, object_ids
from turnlog.sessions.events import EVENT_TYPES, Event, Opaque, WithBlocks

MAX_PAYLOAD_BYTES = 256 * 2**20

_encode = msgspec.json.Encoder().encode
_decoders = {name: msgspec.json.Decoder(event).decode for name, event in EVENT_TYPES.items()}
_TAG_BYTES = {event: len(f'{{"type":"{name}",') for name, event in EVENT_TYPES.items()}
_opaque = msgspec.json.Decoder(Opaque).decode


def decode(event_type: str, payload: bytes) -> Event:
    """Raises ValueError if the payload does not fit its type."""
    if not payload.isascii():
        payload.decode()  # msgspec does not check the UTF-8 of raw fields.
    return _decoders.get(event_type, _opaque)(payload)


def load(event_type: str, payload: bytes) -> Event:
    """For stored events. One that does not fit its type holds some later release's value."""
    try:
        return decode(event_type, payload)
    except msgspec.ValidationError:
        return _opaque(payload)


def admit(event: Event) -> tuple[Event, bytes]:
    """The event as every later reader will see it, and its payload."""
    if (tag_bytes := _TAG_BYTES.get(type(event))) is None:
        raise InvalidEventError(f"expected an event such as UserMessage, not {type(event)}")
    try:
        # The tag is left out, being stored beside the header.
        payload = b"{" + (to_json(event)[tag_bytes:] or b"}")
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"it is over {MAX_PAYLOAD_BYTES >> 20} MiB; attach it as a file")
        event = decode(event.type, payload)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidEventError(f"invalid {event.type} event: {error}") from error
    for block in getattr(event, "blocks", ()):
        if type(block) is not TextBlock and isinstance(event, WithBlocks):
            named = [object_id for file in event.attachments for object_id in object_ids(file)]
            if (sources := (*dict.fromkeys([*event.sources, *named]),)) != event.sources:
                return admit(msgspec.structs.replace(event, sources=sources))
            break
    return event, payload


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

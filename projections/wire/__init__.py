"""The model's view as each provider's JSON. To add a format, add a file and register it here."""

from turnlog.projections.wire import chat_completions, messages, responses
from turnlog.projections.wire.format import TAIL as TAIL
from turnlog.projections.wire.format import Wire as Wire
from turnlog.sessions.events import Provider

WIRES: dict[Provider, Wire] = {
    "openai-chat": chat_completions.WIRE,
    "openai-responses": responses.WIRE,
    "anthropic": messages.WIRE,
}

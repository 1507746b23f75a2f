"""How to reach each provider."""

from msgspec import Struct

from turnlog.sessions.events import Provider


class Api(Struct, frozen=True):
    variables: str
    """How its `_API_KEY` and `_BASE_URL` environment variables begin."""
    key_header: tuple[str, str]
    default_model: str


_BEARER = "authorization", "Bearer {}"

APIS: dict[Provider, Api] = {
    "openai-chat": Api("OPENAI", _BEARER, "gpt-5.6-luna"),
    "openai-responses": Api("OPENAI", _BEARER, "gpt-5.6-luna"),
    "anthropic": Api("ANTHROPIC", ("x-api-key", "{}"), "claude-sonnet-5-6"),
}

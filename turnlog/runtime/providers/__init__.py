"""How to reach each provider, and read its replies. `projections/wire` writes the requests."""

from msgspec import Struct

from turnlog.runtime.providers.chat_completions import ChatReply
from turnlog.runtime.providers.messages import MessagesReply
from turnlog.runtime.providers.reply import Reply
from turnlog.runtime.providers.responses import ResponsesReply
from turnlog.sessions.events import AssistantMessage, Provider


class Api(Struct, frozen=True):
    reply: type[Reply]
    variables: str
    """How its `_API_KEY` and `_BASE_URL` environment variables begin."""
    key_header: tuple[str, str]
    default_model: str


_BEARER = "authorization", "Bearer {}"

APIS: dict[Provider, Api] = {
    "openai-chat": Api(ChatReply, "OPENAI", _BEARER, "gpt-5.6-luna"),
    "openai-responses": Api(ResponsesReply, "OPENAI", _BEARER, "gpt-5.6-luna"),
    "anthropic": Api(MessagesReply, "ANTHROPIC", ("x-api-key", "{}"), "claude-sonnet-5-6"),
}


def read_reply(body: bytes | str, provider: Provider = "openai-chat") -> AssistantMessage:
    """The message in a response that was not streamed."""
    reply = APIS[provider].reply()
    reply.feed(body if isinstance(body, str) else body.decode(errors="replace"))
    return reply.finished()

"""Read each provider's replies. `projections/wire` writes the requests."""

from turnlog.projections.replies.chat_completions import ChatReply
from turnlog.projections.replies.messages import MessagesReply
from turnlog.projections.replies.reply import Reply
from turnlog.projections.replies.responses import ResponsesReply
from turnlog.sessions.events import AssistantMessage, Provider

REPLIES: dict[Provider, type[Reply]] = {
    "openai-chat": ChatReply,
    "openai-responses": ResponsesReply,
    "anthropic": MessagesReply,
}


def read_reply(body: bytes | str, provider: Provider = "openai-chat") -> AssistantMessage:
    """The message in a response that was not streamed."""
    reply = REPLIES[provider]()
    reply.feed(body if isinstance(body, str) else body.decode(errors="replace"))
    return reply.finished()

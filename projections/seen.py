"""One message as the model sees it, in no provider's format."""

from msgspec import Struct
from msgspec.structs import replace

from turnlog.sessions.blocks import ImageBlock, ProviderBlock, TextBlock, ToolCall
from turnlog.sessions.events import AssistantMessage, Message, UserMessage
from turnlog.sessions.readings import Excerpt
from turnlog.sessions.records import Record

WITHDRAWN = TextBlock("[This message was withdrawn.]")


class Document(Struct, frozen=True, tag="document"):
    """A file that the provider gets as it is."""

    name: str
    attachment_id: str
    media_type: str


class FileText(Struct, frozen=True):
    """A file's derived text, between the lines that fence it."""

    before: str
    excerpt: Excerpt
    after: str


Media = ImageBlock | Document
Part = TextBlock | ImageBlock | Document | FileText


class Seen(Struct, frozen=True):
    """`parts` stands for the message's text and attachments."""

    message: Message
    parts: list[Part]
    sources: list[int]
    """The versions of the events whose content it carries."""
    record: Record | None

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, TextBlock))


NO_REPLY = Seen(AssistantMessage.of("[No reply.]"), [TextBlock("[No reply.]")], [], None)


def told(text: str, record: Record) -> Seen:
    """Words of turnlog's own, which reach the model in the user's voice."""
    return Seen(UserMessage.of(text), [TextBlock(text)], [record.version], record)


def portable_id(link: tuple[int, int]) -> str:
    """For a call made to another provider, whose id this one might refuse or find repeated."""
    return f"call_{link[0]}_{link[1]}"


def sendable(
    reply: AssistantMessage, version: int, *, foreign: bool, stale: bool, withdrawn: bool
) -> AssistantMessage | None:
    """A reply as it can go back to the provider, if any of it can."""
    if reply.finish == "failed":  # The request was made again, or the turn ended.
        return None
    if reply.finish != "stop":
        # Its calls will have no results, and reasoning must be followed by what it led to.
        stale = stale or any(isinstance(block, ProviderBlock) for block in reply.blocks)
        blocks = [block for block in reply.blocks if not isinstance(block, ToolCall)]
        reply = replace(reply, blocks=tuple(blocks))
    if stale or foreign or withdrawn:
        texts = [_plain(block, foreign) for block in reply.blocks if isinstance(block, TextBlock)]
        calls = [
            ToolCall(
                portable_id((version, index)) if foreign else call.id,
                call.name,
                "{}" if withdrawn else call.arguments,
            )
            for index, call in enumerate(reply.calls)
        ]
        reply = AssistantMessage((*([WITHDRAWN] if withdrawn else texts), *calls))
    return reply if reply.calls or reply.text.strip() else None


def _plain(block: TextBlock, foreign: bool) -> TextBlock:
    """Without the ids that tie it to reasoning. OpenAI's `phase` does not depend on that."""
    if block.extra and "phase" in block.extra and not foreign:
        return TextBlock(block.text, {"phase": block.extra["phase"]})
    return TextBlock(block.text)

"""The events of a conversation.

Payloads leave out fields that hold their default, so the defaults here are part of the stored
format and never change. See docs/format.md.
"""

from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from msgspec import Meta, Raw, Struct

from turnlog.sessions.blocks import (
    Attachment,
    Block,
    Count,
    NonEmpty,
    ObjectId,
    ProviderBlock,
    Reader,
    TextBlock,
    ToolCall,
)
from turnlog.sessions.readings import Bar, Failure, Limits, Policy, Reading

Provider = Literal["openai-chat", "openai-responses", "anthropic"]
Finish = Literal["stop", "length", "filtered", "interrupted", "failed"]
Outcome = Literal["ok", "error", "denied", "interrupted", "unknown"]
Ending = Literal["done", "failed", "cancelled", "interrupted"]
Run = tuple[Count, Count]
"""A first piece number, and how many consecutive pieces it stands for."""

_B = TypeVar("_B")
_E = TypeVar("_E", bound="Event")


class Event(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The base of every event."""

    type: ClassVar[str] = "unknown"
    affects_request: ClassVar[bool] = False
    aside: ClassVar[bool] = False
    """It is no part of the conversation: it may come at any time, and makes no writer stale."""

    sources: tuple[Count | ObjectId, ...] = ()
    """Earlier events (by version) and objects (by id) whose content this one carries or names.

    Erasure follows these links. The objects of its own blocks are added when it is written.
    """


EVENT_TYPES: dict[str, type[Event]] = {}


def stored(event: type[_E]) -> type[_E]:
    event.type = str(event.__struct_config__.tag)
    EVENT_TYPES[event.type] = event
    return event


class WithBlocks(Event, frozen=True):
    blocks: tuple[Block | ToolCall | ProviderBlock, ...]

    @property
    def text(self) -> str:
        return "\n\n".join([block.text for block in self.blocks if isinstance(block, TextBlock)])

    @property
    def attachments(self) -> list[Attachment]:
        return [block for block in self.blocks if isinstance(block, Attachment)]


class Message(WithBlocks, frozen=True):
    """An event that the model sees."""

    affects_request = True


def _blocks(content: tuple[str | _B, ...]) -> tuple[TextBlock | _B, ...]:
    return tuple([TextBlock(item) if isinstance(item, str) else item for item in content])


@stored
class StoreCreated(Event, frozen=True, tag="store/created"):
    id: NonEmpty


@stored
class SessionClaimed(Event, frozen=True, tag="session/claimed"):
    """Gives a name to a stream. All claims share one stream, which makes names unique."""

    name: NonEmpty
    stream: NonEmpty


@stored
class SessionStarted(Event, frozen=True, tag="session/started"):
    """The first event of a session's own stream. A fork's header links to its parent."""

    name: NonEmpty
    child_of: str = ""
    """For a subagent's session, the stream of the session that started it."""
    depth: Count = 0


class ToolSpec(Struct, frozen=True, omit_defaults=True):
    """What the model is told about a tool. `parameters` is a JSON Schema."""

    name: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,64}\Z")]
    description: str
    parameters: dict[str, Any]
    reader: Literal["search", "code", "handle"] | None = None
    """The reader of files that this tool is, if it is one. The model is not told."""
    needs_approval: bool = False


@stored
class Settings(Event, frozen=True, tag="session/settings"):
    """Everything but the history that shapes a request. Each one replaces the last."""

    affects_request = True

    model: NonEmpty
    base_url: NonEmpty
    provider: Provider = "openai-chat"
    system: str = ""
    tools: tuple[ToolSpec, ...] = ()
    options: dict[str, Any] = {}
    """More top-level fields for the body, such as `temperature`. None removes one of ours."""
    endpoint: str = ""
    """Its name in the configuration file, if it has one."""
    policy: Policy = "automatic"
    policy_chosen: bool = False
    """The policy was given for this session, rather than taken from the configuration."""
    legacy_uploads: bool = False
    routes: tuple[dict[str, Reader], ...] = ()
    """Tables from media types to readers, the most specific table first."""
    limits: Limits = Limits()
    reason: str = ""
    """Why the settings changed, which breaks the provider's cached prefix."""


@stored
class UserMessage(Message, frozen=True, tag="user/message"):
    blocks: Annotated[tuple[Block, ...], Meta(min_length=1)]
    receipts: tuple[str, ...] = ()
    """Those that this message uses up."""
    submission: str = ""
    """Its id, if it waited in the inbox."""

    @classmethod
    def of(cls, *content: str | Block) -> Self:
        return cls(_blocks(content))


@stored
class Notice(Message, frozen=True, tag="system/notice"):
    """Tells the model of a change of mode. It is appended, so that the prefix holds."""

    blocks: tuple[TextBlock, ...]
    plan: bool


class Usage(Struct, frozen=True, omit_defaults=True):
    """Token counts. `input` includes `cached`."""

    input: Count = 0
    output: Count = 0
    cached: Count = 0


@stored
class AssistantMessage(Message, frozen=True, tag="assistant/message"):
    blocks: tuple[TextBlock | ToolCall | ProviderBlock, ...]
    finish: Finish = "stop"
    usage: Usage | None = None
    extra: dict[str, Raw] = {}
    """Provider fields that we do not understand, to be sent back unchanged."""

    @classmethod
    def of(cls, *content: str | TextBlock | ToolCall) -> Self:
        return cls(_blocks(content))

    @property
    def calls(self) -> list[ToolCall]:
        """The calls to answer. Those in a reply that was cut short are kept, but never run."""
        if self.finish != "stop":
            return []
        return [block for block in self.blocks if isinstance(block, ToolCall)]


@stored
class ToolStarted(Event, frozen=True, tag="tool/call"):
    """Logged before a tool runs. After a crash it means that the tool may have acted."""

    call_id: NonEmpty


@stored
class ToolResult(Message, frozen=True, tag="tool/result"):
    blocks: tuple[Block, ...]
    call_id: NonEmpty
    outcome: Outcome = "ok"

    @classmethod
    def of(cls, call_id: str, *content: str | Block, outcome: Outcome = "ok") -> Self:
        return cls(_blocks(content), call_id, outcome)


@stored
class FileStaged(Event, frozen=True, tag="file/staged"):
    """An upload that waits for a message. `expires` is in microseconds since 1970."""

    aside = True

    receipt: NonEmpty
    block: Attachment
    expires: Count


@stored
class FileDerived(Event, frozen=True, tag="file/derived"):
    """What an extractor made of a file: all of its text, the start of it, or a lasting failure."""

    aside = True

    attachment_id: ObjectId
    extractor: NonEmpty
    text_id: ObjectId | None = None
    bytes: Count = 0
    escapes: Count = 0
    """How many more bytes it takes inside a JSON string."""
    complete: bool = False
    pages: Count = 0
    failure: Failure | None = None
    message: str = ""

    def answers(self, limit: int | None) -> bool:
        """Whether this is all there is to know of the text up to `limit` bytes."""
        return self.complete or bool(self.failure) or (limit is not None and self.bytes > limit)


@stored
class FilesDecided(Event, frozen=True, tag="files/decided"):
    """How each new or changed attachment reaches the model."""

    affects_request = True

    readings: tuple[Reading, ...]


@stored
class Withdrawn(Event, frozen=True, tag="context/withdrawn"):
    """Takes things out of the model's view, or puts back files that were wrongly blamed."""

    affects_request = True

    reason: str
    bars: tuple[Bar, ...] = ()
    lifted: tuple[Bar, ...] = ()
    messages: tuple[Count, ...] = ()
    reasoning: bool = False
    alternate: bool = False
    """From now on, a stand-in reply parts any two messages from the user's side."""


@stored
class CompactionStarted(Event, frozen=True, tag="compaction/started"):
    """The next request asks for a summary of at most `budget` bytes of the messages to `upto`."""

    reason: str
    upto: Count
    budget: Count
    settings: Count
    focus: str = ""


@stored
class Compacted(Event, frozen=True, tag="context/compacted"):
    """In the model's view, `summary` replaces every message up to version `upto`."""

    affects_request = True

    reason: str
    upto: Count
    summary: str
    usage: Usage | None = None


@stored
class RequestSent(Event, frozen=True, tag="request/sent"):
    """One attempt. The body's SHA-256 and its new pieces are further parts of the record."""

    url: NonEmpty
    length: Count
    renderer: NonEmpty
    recipe: tuple[Run, ...]
    headers: dict[str, str] = {}
    """Those that affect the meaning, other than a content type of application/json."""


@stored
class RequestFailed(Event, frozen=True, tag="request/failed"):
    message: str
    status: Count | None = None


@stored
class TurnEnded(Event, frozen=True, tag="turn/end"):
    ending: Ending = "done"


@stored
class TurnRetried(Event, frozen=True, tag="turn/retry"):
    """The turn that last failed is to be tried again."""


class Opaque(Event, frozen=True):
    """Stands for an event that cannot be read: one from a later release, or with no payload."""

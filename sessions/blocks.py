"""The blocks that messages are made of."""

from base64 import b64encode
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

ObjectId = Annotated[str, Meta(pattern=r"\Asha256:[0-9a-f]{64}\Z")]
NonEmpty = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Reader = Literal["provider", "text", "search", "code", "handle"]


class TextBlock(Struct, frozen=True, omit_defaults=True, tag="text"):
    text: str
    extra: dict[str, Raw] | None = None
    """In a reply, provider fields that we do not understand, to be sent back unchanged."""


class FileBlock(Struct, frozen=True, omit_defaults=True, tag="file"):
    """A stored file of any type. Get one from `Store.attach`."""

    name: NonEmpty
    bytes: Count
    attachment_id: ObjectId
    reader: Reader | None = None
    """The reader that the user chose for it, which outranks every setting."""


class ImageBlock(Struct, frozen=True, omit_defaults=True, tag="image"):
    """A normalised image. `original_id` is the file as it came, and may be the same object."""

    name: NonEmpty
    bytes: Count
    attachment_id: ObjectId
    media_type: Annotated[str, Meta(pattern=r"\Aimage/[a-z0-9.+-]+\Z")]
    width: Count
    height: Count
    original_id: ObjectId
    reader: Reader | None = None


class ToolCall(Struct, frozen=True, omit_defaults=True, tag="tool_call"):
    """A call as the model wrote it. `arguments` is its own text, which may not be valid JSON."""

    id: NonEmpty
    name: NonEmpty
    arguments: str = "{}"
    extra: dict[str, Raw] = {}
    """Provider fields that we do not understand, to be sent back unchanged."""


class ProviderBlock(Struct, frozen=True, tag="provider"):
    """A part of a reply that only its provider understands, such as signed reasoning."""

    data: Raw


class Embed(Struct, frozen=True, omit_defaults=True):
    """An object's place in a body. With `text`, its first so many bytes, inside a JSON string."""

    object: ObjectId
    text: Count | None = None
    form: Literal["base64", "base64url", "raw"] = "base64"

    def encode(self, content: bytes) -> bytes:
        if self.text is not None:
            return msgspec.json.encode(content[: self.text].decode(errors="ignore"))[1:-1]
        if self.form == "raw":
            return content
        return b64encode(content, b"-_" if self.form == "base64url" else None)


Attachment = FileBlock | ImageBlock
Block = TextBlock | FileBlock | ImageBlock


def object_ids(block: Attachment) -> tuple[str, ...]:
    """The objects that must exist for as long as this block is in the log."""
    if isinstance(block, ImageBlock):
        return block.attachment_id, block.original_id
    return (block.attachment_id,)

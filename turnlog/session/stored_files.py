"""Where blocks meet the object store: making a block of a file, and checking one."""

from typing import get_args

from turnlog.attachments.ingest import Source, ingest
from turnlog.attachments.names import safe_name
from turnlog.attachments.objects import Objects
from turnlog.errors import AttachmentError, ImageError, InvalidArgumentError
from turnlog.sessions.blocks import Attachment, FileBlock, ImageBlock, Reader
from turnlog.sessions.events import Event, WithBlocks

MAX_IMAGES = 20
"""In one message."""


def attach(
    objects: Objects,
    source: Source,
    name: str | None = None,
    media_type: str | None = None,
    as_file: bool = False,
    reader: Reader | None = None,
) -> Attachment:
    if reader not in (None, *get_args(Reader)):
        raise InvalidArgumentError(
            f"{reader!r} is not a reader. Use: {', '.join(get_args(Reader))}"
        )
    with objects.pins.keeping():
        file = ingest(objects, source, name, media_type, as_file=as_file)
    if (image := file.picture) is None:
        return FileBlock(file.name, file.size, file.id, reader)
    shape = image.media_type, image.width, image.height
    return ImageBlock(file.name, file.size, file.id, *shape, file.original_id, reader)


def check_attachments(objects: Objects, event: Event) -> None:
    """Refuse an event whose objects are not here, as it could never be sent or verified."""
    for source in event.sources:
        if isinstance(source, str) and objects.size(source) is None:
            raise AttachmentError(f"{source} is not in this store. Attach the file first.")
    blocks = event.attachments if isinstance(event, WithBlocks) else []
    for block in blocks:
        if block.name != safe_name(block.name):
            raise AttachmentError(f"{block.name!r} is not a safe name. Get blocks from attach().")
        if objects.size(block.attachment_id) != block.bytes:
            raise AttachmentError(f"this store holds no {block.name!r} of {block.bytes} bytes")
    if (images := sum(isinstance(block, ImageBlock) for block in blocks)) > MAX_IMAGES:
        raise ImageError(f"a message can hold {MAX_IMAGES} images, and this one has {images}")

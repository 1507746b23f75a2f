"""Files in the report. Each is listed, and images are shown while there is room."""

import re
from base64 import b64encode

from turnlog.attachments.objects import read
from turnlog.replay.bundles import manifest as layout
from turnlog.replay.bundles.bundle import Bundle
from turnlog.replay.html.markup import Markup, opening, tag
from turnlog.replay.phrases import count
from turnlog.sessions.blocks import Attachment, ImageBlock

IMAGE_BYTES = 16 * 2**20
IMAGES = 500

# The type comes from the bytes, never from the event. SVG is a document, so it is not among them.
_FORMATS = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)


class Files:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._room = IMAGE_BYTES
        self._shown: set[str] = set()
        self._left_out = 0

    def figure(self, block: Attachment, *, seen: bool) -> Markup:
        """An image is shown only where it is `seen`: in a message, not while it waits for one."""
        lines = [tag("div", tag("strong", tag("bdi", block.name))), self.line(block.attachment_id)]
        if isinstance(block, ImageBlock):
            if block.original_id != block.attachment_id:
                lines.append(self.line(block.original_id, "Converted from a file of "))
            if seen:
                lines.append(self._image(block.attachment_id))
        return tag("figure", *lines)

    def line(self, object_id: str, before: str = "") -> Markup:
        """The size is that of the bundle's copy, whatever an event says."""
        size = self._size(object_id)
        held = "unknown size (it is not in the bundle)" if size is None else count(size, "byte")
        digest = tag("code", object_id.removeprefix("sha256:"))
        return tag("div", f"{before}{held}, SHA-256 ", digest, kind="detail")

    def shortfall(self) -> str:
        if not self._left_out:
            return ""
        return f"Not shown, but in the bundle: {count(self._left_out, 'image')}."

    def _size(self, object_id: str) -> int | None:
        place = self._bundle.members.get(layout.object_path(object_id))
        return place[1] if place else None

    def _image(self, object_id: str) -> Markup:
        anchor = object_id.replace("sha256:", "image-")
        if object_id in self._shown:
            return tag("div", tag("a", "This image is shown above.", href=f"#{anchor}"))
        size = self._size(object_id) or 0
        if size > self._room or len(self._shown) >= IMAGES:
            return self._leave_out("this page has no room left for it")
        data = read(self._bundle, object_id)
        if not (found := _FORMATS.match(data)):
            return self._leave_out("it is not a PNG, JPEG, GIF or WebP file")
        self._room -= size
        self._shown.add(object_id)
        source = f"data:image/{found.lastgroup};base64,{b64encode(data).decode()}"
        return [opening("img", id=anchor, alt="The attached image", src=source)]

    def _leave_out(self, why: str) -> Markup:
        self._left_out += 1
        return tag("div", f"This image is not shown, as {why}.", kind="gap")

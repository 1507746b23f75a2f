"""The `read` tool."""

import os
from pathlib import Path
from typing import Annotated, TextIO

from msgspec import Meta

from turnlog.errors import AttachmentError, ToolError
from turnlog.runtime.reach import locate
from turnlog.runtime.tools import ToolContext, ToolOutput
from turnlog.sessions.blocks import ImageBlock, TextBlock

PAGE_LINES = 1000
PAGE_CHARACTERS = 30_000

_SAMPLE_BYTES = 2**20


def read(
    context: ToolContext,
    path: Annotated[str, Meta(description="An attachment's path, or a path in the workspace.")],
    offset: Annotated[int, Meta(ge=1, description="The first line to read.")] = 1,
    limit: Annotated[int, Meta(ge=1, description="The most lines to read.")] = PAGE_LINES,
    column: Annotated[int, Meta(ge=1, description="Where to start in the first line.")] = 1,
) -> ToolOutput:
    """Read a page of a text file, look at an image, or list a folder."""
    found = locate(context, path)
    if isinstance(found, ImageBlock):
        return ToolOutput((found,))
    file = found if isinstance(found, Path) else context.session.path(found)
    sources = () if isinstance(found, Path) else (found.attachment_id,)
    try:
        if file.is_dir():
            return ToolOutput((TextBlock(_listing(file, offset, limit)),))
        if not file.is_file():
            raise ToolError(f"{path!r} is a device, a pipe or a socket, not a file")
        encoding, media_type = _sniff(file)
        if encoding is None:
            return ToolOutput((_image(context, file, media_type),), sources)
        with file.open(encoding=encoding, errors="replace") as text:
            return ToolOutput((TextBlock(_page(text, offset, limit, column)),), sources)
    except OSError as error:
        raise ToolError(f"cannot read {path!r}: {error.strerror}") from error


def _sniff(file: Path) -> tuple[str | None, str]:
    """The encoding, which is None for a file that is not text, and the media type."""
    import chardet

    with file.open("rb") as raw:
        # Without its colour codes, or a terminal's log would be taken for binary.
        sample = raw.read(_SAMPLE_BYTES).replace(b"\x1b[", b"")
    found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, compat_names=False)
    encoding = "utf-8" if found["encoding"] == "ascii" else found["encoding"]
    return encoding, found["mime_type"] or "application/octet-stream"


def _image(context: ToolContext, file: Path, media_type: str) -> ImageBlock:
    from turnlog.attachments.images import MAX_INPUT_BYTES, is_image

    size = file.stat().st_size
    if size <= MAX_INPUT_BYTES and is_image(file):
        try:
            if isinstance(block := context.session.attach(file), ImageBlock):
                return block
        except AttachmentError as error:
            raise ToolError(str(error)) from error
    raise ToolError(
        f"{file.name!r} is a binary file ({media_type}, {size} bytes). This tool reads text, and "
        f"images of up to {MAX_INPUT_BYTES >> 20} MiB. Tell the user that you cannot read it."
    )


def _page(text: TextIO, offset: int, limit: int, column: int) -> str:
    """Whole lines where they fit, then how to go on. No line is ever held in memory whole."""
    line, at = 1, 1
    while (line, at) < (offset, column):
        skipped = text.readline(_SAMPLE_BYTES if line < offset else min(column - at, _SAMPLE_BYTES))
        if not skipped:
            break
        line, at = (line + 1, 1) if skipped.endswith("\n") else (line, at + len(skipped))
    first, shown, room = line, list[str](), PAGE_CHARACTERS
    while more := text.readline(room + 1):
        if len(shown) == limit or (shown and len(more) > room):
            return _cut(shown, f"Lines {first} to {line - 1} shown", f"offset={line}")
        if len(more) > room:
            onward = f"offset={line} and column={at + room}"
            return _cut([more[:room], "\n"], f"Part of line {line} shown", onward)
        shown.append(more)
        line, at, room = line + 1, 1, room - len(more)
    if shown:
        return "".join(shown)
    lines = line - (at == 1)
    return f"[Nothing there: the file ends at line {lines}.]" if lines else "[The file is empty.]"


def _listing(folder: Path, offset: int, limit: int) -> str:
    with os.scandir(folder) as entries:
        names = sorted(e.name + "/" * e.is_dir(follow_symlinks=False) + "\n" for e in entries)
    end = offset - 1 + min(limit, PAGE_LINES)
    if len(names) > end:
        shown = f"Entries {offset} to {end} of {len(names)} shown"
        return _cut(names[offset - 1 : end], shown, f"offset={end + 1}")
    return "".join(names[offset - 1 :]) or f"[The folder has {len(names)} entries.]"


def _cut(shown: list[str], what: str, onward: str) -> str:
    return f"{''.join(shown)}[{what}. There is more: read again with {onward}.]"

"""The `read` tool."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, TextIO

from msgspec import Meta

from turnlog.attachments.extractors import ExtractionError, identify
from turnlog.attachments.texts import Text, extracted
from turnlog.errors import AttachmentError, ToolError
from turnlog.runtime.reach import locate
from turnlog.runtime.tools import ToolContext, ToolOutput
from turnlog.sessions.blocks import Attachment, ImageBlock, TextBlock

PAGE_LINES = 1000
PAGE_CHARACTERS = 30_000

_FIRST_BYTES = 2**20
_SKIP_CHARACTERS = 2**20


def read(
    context: ToolContext,
    path: Annotated[str, Meta(description="An attachment's path, or a path in the workspace.")],
    offset: Annotated[int, Meta(ge=1, description="The first line to read.")] = 1,
    limit: Annotated[int, Meta(ge=1, description="The most lines to read.")] = PAGE_LINES,
    column: Annotated[int, Meta(ge=1, description="Where to start in the first line.")] = 1,
) -> ToolOutput:
    """Read a page of a text file, document or workbook, see an image, or list a folder."""
    found = locate(context, path)
    if isinstance(found, ImageBlock):
        return ToolOutput((found,))
    file = found if isinstance(found, Path) else context.session.path(found)
    try:
        if file.is_dir():
            return ToolOutput((TextBlock(_listing(file, offset, limit)),))
        if not file.is_file():
            raise ToolError(f"{path!r} is a device, a pipe or a socket, not a file")
        if not file.stat().st_size:
            return ToolOutput((TextBlock("[The file is empty.]"),))
        own = () if isinstance(found, Path) else (found.attachment_id,)
        if identify(file, file.name).kind == "image":
            return ToolOutput((_image(context, file),), own)
        # Most reading is near the start, and the whole of a large workbook takes a while.
        for size in (_FIRST_BYTES, None):
            with _text(context, found, size) as text, text.path.open(encoding="utf-8") as lines:
                page = _page(lines, offset, limit, column)
                if text.complete or lines.read(1):
                    break
        return ToolOutput((TextBlock(page),), (*own, text.id) if text.id else own)
    except ExtractionError as error:
        raise ToolError(f"cannot read {file.name!r}: {error}. Tell the user so.") from error
    except OSError as error:
        raise ToolError(f"cannot read {path!r}: {error.strerror}") from error


def _text(
    context: ToolContext, file: Attachment | Path, size: int | None
) -> AbstractContextManager[Text]:
    if isinstance(file, Path):
        return extracted(file, size)
    return nullcontext(context.session.text(file, size))


def _image(context: ToolContext, file: Path) -> ImageBlock:
    from turnlog.attachments.images import MAX_INPUT_BYTES, is_image

    if file.stat().st_size <= MAX_INPUT_BYTES and is_image(file):
        try:
            if isinstance(block := context.session.attach(file), ImageBlock):
                return block
        except AttachmentError as error:
            raise ToolError(str(error)) from error
    raise ToolError(
        f"cannot read {file.name!r}: it is an image over {MAX_INPUT_BYTES >> 20} MiB, or in a "
        "format that cannot be shown. Tell the user so."
    )


def _page(text: TextIO, offset: int, limit: int, column: int) -> str:
    """Whole lines where they fit, then how to go on. No line is ever held in memory whole."""
    line, at = 1, 1
    while (line, at) < (offset, column):
        skipped = text.readline(
            _SKIP_CHARACTERS if line < offset else min(column - at, _SKIP_CHARACTERS)
        )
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
    return f"[Nothing there: the file ends at line {line - (at == 1)}.]"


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

"""The `read` tool."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, TextIO

from msgspec import Meta
from msgspec.structs import replace

from turnlog.attachments.extractors import ExtractionError, identify
from turnlog.attachments.names import LISTING
from turnlog.attachments.texts import Text, extracted
from turnlog.errors import AttachmentError, ToolError
from turnlog.runtime.reach import locate, opened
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
    if path.rstrip("/") == LISTING and (files := context.session.files()):
        shown = list(files.values())[offset - 1 :][: min(limit, PAGE_LINES)]
        listing = TextBlock(_listing([*files], offset, limit))
        return ToolOutput((listing,), tuple(file.attachment_id for file in shown))
    found = locate(context, path)
    if isinstance(found, ImageBlock):
        return ToolOutput((replace(found, reader="provider"),))
    own = () if isinstance(found, Path) else (found.attachment_id,)
    where = offset, limit, column
    try:
        if not isinstance(found, Path):
            return _read_file(context, found, context.session.path(found), own, *where)
        with opened(found) as descriptor:
            mode = os.fstat(descriptor).st_mode
            if stat.S_ISDIR(mode):
                with os.scandir(descriptor) as entries:
                    names = sorted(e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries)
                return ToolOutput((TextBlock(_listing(names, offset, limit)),))
            if not stat.S_ISREG(mode):
                raise ToolError(f"{path!r} is a device, a pipe or a socket, not a file")
            with _by_name(descriptor, found) as file:
                return _read_file(context, file, file, own, *where)
    except (ExtractionError, AttachmentError) as error:
        raise ToolError(f"cannot read {found.name!r}: {error}. Tell the user so.", own) from error
    except OSError as error:
        raise ToolError(f"cannot read {path!r}: {error.strerror}", own) from error


@contextmanager
def _by_name(descriptor: int, real: Path) -> Iterator[Path]:
    """A path that the extraction worker can open, and that can only lead to this open file."""
    held = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
    if not held.exists():  # Then there is no sandbox either, so no code of a model's can race us.
        yield real
        return
    with tempfile.TemporaryDirectory(prefix="turnlog-") as folder:
        (link := Path(folder, real.name)).symlink_to(held)
        yield link


def _read_file(
    context: ToolContext, found: Attachment | Path, file: Path, own: tuple[str, ...], *where: int
) -> ToolOutput:
    if not file.stat().st_size:
        return ToolOutput((TextBlock("[The file is empty.]"),))
    if identify(file, file.name).kind == "image":
        return ToolOutput((_image(context, file),), own)
    # Most reading is near the start, and the whole of a large workbook takes a while.
    for size in (_FIRST_BYTES, None):
        with _text(context, found, size) as text, text.path.open(encoding="utf-8") as lines:
            page = _page(lines, *where)
            if text.complete or lines.read(1):
                break
    return ToolOutput((TextBlock(page),), (*own, text.id) if text.id else own)


def _text(
    context: ToolContext, file: Attachment | Path, size: int | None
) -> AbstractContextManager[Text]:
    if isinstance(file, Path):
        return extracted(file, size)
    return nullcontext(context.session.text(file, size))


def _image(context: ToolContext, file: Path) -> ImageBlock:
    from turnlog.attachments.images import MAX_INPUT_BYTES, is_image

    usable = file.stat().st_size <= MAX_INPUT_BYTES and is_image(file)
    if usable and isinstance(block := context.session.attach(file), ImageBlock):
        return block
    raise AttachmentError(
        f"it is an image over {MAX_INPUT_BYTES >> 20} MiB, or of a kind that cannot be shown"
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


def _listing(entries: list[str], offset: int, limit: int) -> str:
    names = [f"{entry}\n" for entry in entries]
    end = offset - 1 + min(limit, PAGE_LINES)
    if len(names) > end:
        shown = f"Entries {offset} to {end} of {len(names)} shown"
        return _cut(names[offset - 1 : end], shown, f"offset={end + 1}")
    return "".join(names[offset - 1 :]) or f"[The folder has {len(names)} entries.]"


def _cut(shown: list[str], what: str, onward: str) -> str:
    return f"{''.join(shown)}[{what}. There is more: read again with {onward}.]"

"""Which files a tool may open: this session's attachments, and the workspace."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from turnlog.attachments.names import FILES
from turnlog.errors import ToolError
from turnlog.runtime.tools import ToolContext
from turnlog.sessions.blocks import Attachment


def locate(context: ToolContext, path: str) -> Attachment | Path:
    """The attachment or the real workspace path that a model means. Raises ToolError otherwise.

    Attachments are matched against the session's own log, never against the disk, so another
    session's digest leads nowhere. A refusal does not reveal whether the target exists.
    """
    files, workspace = context.session.files(), context.workspace
    if found := files.get(path.removeprefix("./")):
        return found
    if workspace is not None and not path.startswith(FILES):
        # In the sandbox the workspace is a folder named "workspace", and models reuse such paths.
        for meant in (path, f"{path}/".removeprefix("workspace/") or "."):
            # Only strict resolution follows every link: the lenient kind gives up at a loop.
            with suppress(OSError, RuntimeError, ValueError):
                real = (workspace / meant).resolve(strict=True)
                if real.is_relative_to(workspace) and not real.is_relative_to(context.session.home):
                    return real
    # Models often give just the name. That will do where it can mean only one file.
    named = [file for file in files.values() if file.name == path]
    if len(named) == 1:
        return named[0]
    places = "an attachment of this session" + (" or in the workspace" if workspace else "")
    latest = list(files)[-20:]
    listing = (
        "".join([" The attachments are:", *(f"\n{known}" for known in latest)]) if latest else ""
    )
    raise ToolError(
        f"{path!r} is not {places}.{listing}", tuple(files[p].attachment_id for p in latest)
    )


@contextmanager
def opened(real: Path) -> Iterator[int]:
    """A descriptor for a path that `locate` gave, by a way with no link in it.

    Code that may change the workspace could put one there between the check and the use.
    """
    with ExitStack() as descriptors:
        descriptor = None
        for depth, part in enumerate(real.parts, 1):
            # O_PATH passes through a folder that we may enter but not list.
            passing = getattr(os, "O_PATH", 0) if depth < len(real.parts) else 0
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | passing
            descriptor = os.open(part, flags, dir_fd=descriptor)
            descriptors.callback(os.close, descriptor)
        assert descriptor is not None
        yield descriptor

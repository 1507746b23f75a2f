"""Which files a tool may open: this session's attachments, and the workspace."""

from contextlib import suppress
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
        # Only strict resolution follows every link: the lenient kind gives up at a loop.
        with suppress(OSError, RuntimeError, ValueError):
            real = (workspace / path).resolve(strict=True)
            if real.is_relative_to(workspace) and not real.is_relative_to(context.session.home):
                return real
    # Models often give just the name. That will do where it can mean only one file.
    named = [file for file in files.values() if file.name == path]
    if len(named) == 1:
        return named[0]
    places = "an attachment of this session" + (" or in the workspace" if workspace else "")
    known = "".join(f"\n{known}" for known in list(files)[-20:])
    raise ToolError(f"{path!r} is not {places}." + (f" The attachments are:{known}" * bool(known)))

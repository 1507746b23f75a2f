"""The `code` tool."""

import signal
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import trio
from msgspec import Meta

from turnlog.attachments.shelves import shelf, shelve
from turnlog.errors import AttachmentError, DamageError, ImageError, ToolError
from turnlog.runtime.sandbox import process, sandbox_problem
from turnlog.runtime.sandbox.guest.terms import MIB, Cap, Limits, Report
from turnlog.runtime.sandbox.mounts import View
from turnlog.runtime.tools import ToolContext, ToolOutput
from turnlog.session import Session
from turnlog.session.stored_files import MAX_IMAGES
from turnlog.sessions.blocks import Attachment, ImageBlock, TextBlock

LIMITS = Limits()

_PATHS_IN_A_NOTE = 10

_Remarks = defaultdict[str, list[str]]
"""Paths, under what there is to say of them."""


async def code(
    context: ToolContext,
    source: Annotated[str, Meta(description="A whole Python script. Print what you want to see.")],
) -> ToolOutput:
    """Run Python in a sandbox with no network, and with limits on time and memory.

    pandas, numpy, pyarrow, openpyxl and matplotlib are installed; pd.read_excel opens xlsx, xls
    and ods. Attachments are read-only, at their listed paths, relative to the working directory.
    The workspace, if any, is at workspace/, and is read-only unless the user allows changes.
    Files that you write in the working directory, and open figures, come back as attachments;
    use /tmp for anything else. No variable or scratch file persists between calls.
    """
    return await trio.to_thread.run_sync(_run, context, source)


def _run(context: ToolContext, source: str) -> ToolOutput:
    if problem := sandbox_problem():
        raise ToolError(problem)
    session, remarks = context.session, _Remarks(list)
    with shelf(session.home) as folder:
        sources = tuple(dict.fromkeys(_provide(session, folder, remarks)))
        writable = context.permissions == "workspace-write"
        view = View(session.home, folder, context.workspace, writable)
        outcome = process.run(source, view, LIMITS, trio.from_thread.check_cancelled)
    if outcome.report is None:
        blocks, notes = [], ["The sandbox itself failed, so no files came back."]
    else:
        blocks = _attach(session, outcome.report, outcome.contents, remarks)
        notes = [*_ending(outcome.report)]
    notes += (_note(remark, paths) for remark, paths in remarks.items())
    lines = filter(None, [outcome.printed.removesuffix("\n"), *(f"[{note}]" for note in notes)])
    text = "\n".join(lines)
    return ToolOutput((TextBlock(text if text.strip() else "[No output.]"), *blocks), sources)


def _provide(session: Session, folder: Path, remarks: _Remarks) -> Iterator[str]:
    """Put the session's files on the shelf, and give their ids."""
    for path, block in session.files().items():
        trio.from_thread.check_cancelled()
        try:
            shelve(session.path(block), folder / path)
            yield block.attachment_id
        except (AttachmentError, DamageError):
            remarks["Missing from the store, so the code could not see"].append(path)


def _attach(
    session: Session, report: Report, contents: list[bytes], remarks: _Remarks
) -> list[Attachment]:
    blocks = list[Attachment]()
    for (path, _), content in zip(report.files, contents, strict=True):
        trio.from_thread.check_cancelled()
        # A name has no folders, and this keeps a/out.csv apart from b/out.csv.
        name = path.replace("/", "_")
        full = sum(isinstance(block, ImageBlock) for block in blocks) == MAX_IMAGES
        try:
            blocks.append(session.attach(content, name, as_file=full))
        except ImageError:
            blocks.append(session.attach(content, name, as_file=True))
            remarks["Returned as files, being damaged or too large as images"].append(path)
        if full:
            remarks[f"Returned as files, since a result shows {MAX_IMAGES} images"].append(path)
    remarks.update({f"Not returned ({why})": paths for why, paths in report.omitted.items()})
    return blocks


def _ending(report: Report) -> Iterator[str]:
    stopped = "The code was stopped at the limit of"
    notes: dict[Cap, str] = {
        "seconds": f"{stopped} {LIMITS.seconds:g} seconds.",
        "memory_bytes": f"{stopped} {LIMITS.memory_bytes / MIB:g} MiB of memory.",
        "printed_bytes": f"{stopped} {LIMITS.printed_bytes / MIB:g} MiB of output.",
        "scratch_entries": f"{stopped} {LIMITS.scratch_entries:,} scratch files.",
        "tasks": f"A process or thread was refused at the limit of {LIMITS.tasks}.",
    }
    yield from (notes[cap] for cap in report.caps)
    if report.status is not None and report.status < 0:
        yield f"The code was killed by signal {-report.status}: {signal.strsignal(-report.status)}."
    elif report.status:
        yield f"The code exited with status {report.status}."
    if report.status != 0 and report.files:
        yield "The files that it wrote may be incomplete."


def _note(remark: str, paths: list[str]) -> str:
    listed, more = ", ".join(map(repr, paths[:_PATHS_IN_A_NOTE])), len(paths) - _PATHS_IN_A_NOTE
    return f"{remark}: {listed}" + (f" and {more:,} more." if more > 0 else ".")

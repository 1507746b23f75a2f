"""The `search` tool."""

from typing import Annotated

from msgspec import Meta

from turnlog.attachments.extractors import MARK, MARKED, ExtractionError
from turnlog.attachments.search import SearchIndex, SearchIndexError
from turnlog.errors import ToolError
from turnlog.runtime.reach import locate
from turnlog.runtime.tools import ToolContext, ToolOutput
from turnlog.sessions.blocks import FileBlock, TextBlock

MAX_TEXT_BYTES = 256 * 2**20
"""Of one file. The rest of a longer text is not searched, and the result says so."""


def search(
    context: ToolContext,
    query: Annotated[str, Meta(description="Words that the passage would contain.")],
    file: Annotated[str, Meta(description="One attachment's name or path. Default: all.")] = "",
    limit: Annotated[int, Meta(ge=1, le=20, description="The most excerpts to return.")] = 5,
) -> ToolOutput:
    """Search the attached files by keyword. Gives the best excerpts, with file and place."""
    session = context.session
    wanted = [locate(ToolContext(session), file)] if file else session.files().values()
    index = SearchIndex(session.home / "search")
    searched: dict[str, FileBlock] = {}
    notes, named = [], list[str]()
    try:
        for block in (block for block in wanted if isinstance(block, FileBlock)):
            try:
                text = session.text(block, MAX_TEXT_BYTES)
            except ExtractionError as error:
                if error.reason == "outage":
                    raise SearchIndexError(f"a file could not be read: {error}") from error
                notes.append(f'["{block.name}" was not searched: {error}.]')
                named.append(block.attachment_id)
                continue
            assert text.id is not None
            with session.journal.home.objects.pins.pinned():  # Or an erasure could miss it.
                index.add(text.id, text.path, MARK if text.kind in MARKED else None)
            searched.setdefault(text.id, block)
            if not text.complete:
                named.append(block.attachment_id)
                notes.append(
                    f'[Only the first {MAX_TEXT_BYTES >> 20} MiB of "{block.name}" were searched.]'
                )
        hits = index.search(list(searched), query, limit)
    except SearchIndexError as error:
        raise ToolError(
            f"{error.code}: {error}. This may pass, so try the search again."
        ) from error
    found = [
        # Set in, so that no file's content can pass for the heading of another excerpt.
        f'{rank}. "{searched[hit.text_id].name}", {hit.place}\n   '
        + "\n   ".join(hit.excerpt.splitlines())
        for rank, hit in enumerate(hits, 1)
    ] or [f"Nothing matches in {len(searched)} file(s). Try other words."]
    sources = [
        source for hit in hits for source in (hit.text_id, searched[hit.text_id].attachment_id)
    ]
    return ToolOutput(
        (TextBlock("\n\n".join([*found, *notes])),), (*dict.fromkeys([*sources, *named]),)
    )

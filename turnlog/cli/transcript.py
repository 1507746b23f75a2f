"""`turnlog show`: a transcript, printed as it is read."""

from collections.abc import Iterable

import msgspec

from turnlog.cli.terminal import one_line, out, out_data
from turnlog.projections.transcript import Entry
from turnlog.replay.wording import about, body, said_text

# Text is set in past the event lines, so that none of it can pass for one.
_MARGIN = "\n" + " " * 7 + "| "


def print_json(entries: Iterable[Entry]) -> None:
    separator = "["
    for entry in entries:
        out_data(f"{separator}\n{msgspec.json.encode(entry).decode()}")
        separator = ","
    out_data("\n]\n")


def print_text(entries: Iterable[Entry]) -> None:
    for entry in entries:
        time = entry.time.astimezone().isoformat(" ", "seconds")[:19]
        numbered = entry.type.startswith(("request/", "response/"))
        request = f"request {entry.request}, " if numbered else ""
        said = "(erased) " * entry.erased + about(entry.event, erased=entry.erased)
        line = one_line(f"{entry.version:>5}  {time}  {entry.type}  {request}{said}".rstrip())
        texts = [*body(entry.event), *map(said_text, entry.said)]
        out(line + "".join(_MARGIN + text.replace("\n", _MARGIN) for text in texts))

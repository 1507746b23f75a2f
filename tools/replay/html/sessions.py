"""A session in the report: every event in order, and then its totals."""

from collections import Counter

import msgspec

from turnlog.projections.recipes import DIGEST_PART
from turnlog.projections.recording.recorded import said_in
from turnlog.projections.transcript import time_of
from turnlog.replay import wording
from turnlog.replay.bundles.bundle import Bundle
from turnlog.replay.html.files import Files
from turnlog.replay.html.markup import Content, Markup, bullets, facts, opening, tag
from turnlog.replay.phrases import count
from turnlog.sessions.audit_events import Erased
from turnlog.sessions.blocks import Attachment, TextBlock
from turnlog.sessions.control_events import ChildStarted
from turnlog.sessions.events import (
    AssistantMessage,
    Compacted,
    FileDerived,
    FileStaged,
    Message,
    RequestSent,
    Settings,
    WithBlocks,
)
from turnlog.sessions.records import Record

_TITLES = {
    "session/started": ("Session started", ""),
    "session/settings": ("Settings", ""),
    "user/message": ("User", "user"),
    "assistant/message": ("Model", "model"),
    "system/notice": ("Notice to the model", "tool"),
    "tool/call": ("Tool started", ""),
    "tool/result": ("Tool result", "tool"),
    "request/sent": ("Request", ""),
    "request/failed": ("Failure of request", ""),
    "request/recorded": ("Request", "user"),
    "response/recorded": ("Response to request", "model"),
    "items/added": ("Items added", ""),
    "turn/end": ("Turn ended", ""),
    "file/staged": ("File uploaded", ""),
    "file/derived": ("File read", ""),
    "files/decided": ("How files reach the model", ""),
    "files/granted": ("Files passed to the subagent", ""),
    "inbox/added": ("Message queued", ""),
    "context/compacted": ("Summary", "model"),
    "child/started": ("Subagent started", ""),
    "audit/erased": ("Erasure", "erasure"),
}
"""A heading and a style for each type. Any other is headed by the type itself."""


def contents(bundle: Bundle) -> Markup:
    yield from tag("h2", "Sessions")
    yield from bullets(_link(bundle, span.stream) for span in bundle.manifest.spans if span.name)


class Conversation:
    def __init__(self, bundle: Bundle, name: str, files: Files) -> None:
        self._bundle, self._files = bundle, files
        self._history = bundle.history(name)
        self._totals = Counter[str]()

    def section(self) -> Markup:
        return tag("section", self._section(), id=f"s-{self._history.stream}")

    def _section(self) -> Markup:
        history, bundle, shown = self._history, self._bundle, 0
        yield from tag("h2", "Session ", tag("bdi", history.name))
        if parent := history.started.child_of:
            yield from tag("p", "It is a subagent of ", _link(bundle, parent), ".")
            yield from tag("p", "The tasks that that session's model gave it are headed “User”.")
        if history.forks:
            inherited = f"It inherits events 1 to {history.forks[-1].version} from another session."
            yield from tag("p", inherited)
        for fork in reversed(history.forks):
            if bundle.spans[fork.stream].name:
                where = f"Events 1 to {(shown := fork.version)} are shown under "
                yield from tag("p", where, _link(bundle, fork.stream), ", and not repeated here.")
                break
        for record in history.read(shown):
            self._count(record)
            yield from self._heading(record)
            yield from self._details(record)
            yield b"</article>\n"
        yield from tag("h3", "Totals of the events above")
        yield from facts((label, f"{total:,}") for label, total in self._totals.items())

    def _count(self, record: Record) -> None:
        totals, event = self._totals, record.event
        totals["Events"] += 1
        totals["Requests"] += isinstance(event, RequestSent)
        counted = [event] if isinstance(event, AssistantMessage | Compacted) else said_in(record)
        for usage in filter(None, (message.usage for message in counted)):
            totals["Tokens in"] += usage.input
            totals["Of those, cached"] += usage.cached
            totals["Tokens out"] += usage.output

    def _heading(self, record: Record) -> Markup:
        title, kind = _TITLES.get(record.type, (record.type, ""))
        if record.type.startswith(("request/", "response/")):
            title += f" {record.header.request}"
        yield opening("article", id=self._anchor(record.version), kind=kind)
        place = f"event {record.version} · {_when(record)}"
        yield from tag("h3", tag("span", title), tag("span", place, kind="detail"))

    def _details(self, record: Record) -> Markup:
        if record.erased_by:
            link = tag("a", f"event {record.erased_by}", href=f"#{self._anchor(record.erased_by)}")
            yield from tag("p", "Erased, in whole or in part: see ", link, ".", kind="gap")
        match event := record.event:
            case Settings():
                yield from _settings(event)
            case RequestSent():
                yield from _request(record, event)
            case Erased():
                yield from _erasure(record, event)
            case ChildStarted():
                yield from tag("p", _link(self._bundle, event.stream))
            case FileStaged():
                yield from self._files.figure(event.block, seen=False)
            case _:
                yield from self._in_words(record)
        for said in said_in(record):
            yield from tag("div", wording.said_text(said), kind="text")

    def _in_words(self, record: Record) -> Markup:
        event = record.event
        if about := wording.about(event, erased=bool(record.erased_by)):
            yield from tag("p", tag("bdi", about), kind="about")
        if isinstance(event, WithBlocks):
            for block in event.blocks:
                if isinstance(block, Attachment):
                    yield from self._files.figure(block, seen=isinstance(event, Message))
                else:
                    kind = "text" if isinstance(block, TextBlock) else "text code"
                    yield from tag("div", wording.block_text(block), kind=kind)
            return
        for words in wording.body(event):
            yield from tag("div", words, kind="text")
        if isinstance(event, FileDerived):
            yield from self._files.line(event.attachment_id, "The file: ")
            if event.text_id:
                yield from self._files.line(event.text_id, "Its text: ")

    def _anchor(self, version: int) -> str:
        return f"e-{self._history.stream}-{version}"


def _settings(event: Settings) -> Markup:
    tools: list[tuple[str, Content]] = [
        (f"Tool {t.name}", tag("div", t.description, tag("div", _json(t.parameters), kind="code")))
        for t in event.tools
    ]
    return facts(
        [
            ("Changed because", event.reason),
            ("Model", event.model),
            ("Provider", f"{event.provider} at {event.base_url}"),
            ("Options", _json(event.options) if event.options else ""),
            ("Policy for files", event.policy),
            ("System prompt", event.system),
            *(tools or [("Tools", "none")]),
        ]
    )


def _request(record: Record, event: RequestSent) -> Markup:
    digest = record.parts[DIGEST_PART]
    where = "" if event.aside else f" to {event.url}"
    yield from tag("p", tag("bdi", wording.summary(event) + where), kind="about")
    yield from tag("p", "SHA-256 ", tag("code", digest.hex()) if digest else "erased", kind="about")


def _erasure(record: Record, event: Erased) -> Markup:
    others = len({version for version, _ in event.parts} - {*event.replaced})
    what = f"content of {count(len(event.replaced), 'earlier event')}"
    return facts(
        [
            ("Who", event.by or "not given"),
            ("When", _when(record)),
            ("Why", event.reason or "no reason given"),
            ("What", what + f", and its copies in {count(others, 'other event')}" * bool(others)),
        ]
    )


def _link(bundle: Bundle, stream: str) -> Content:
    if (span := bundle.spans.get(stream)) and span.name:
        return tag("a", tag("bdi", span.name), href=f"#s-{stream}")
    return "a session that is not in this bundle"


def _when(record: Record) -> str:
    return f"{time_of(record):%Y-%m-%d %H:%M:%S} UTC"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()

"""A handle on one session: append to it, and ask it for the next request."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from turnlog.attachments.ingest import Source
from turnlog.errors import FileNotStagedError, InvalidArgumentError, InvalidEventError
from turnlog.projections.chat_completions import RENDERER
from turnlog.projections.recipes import Request
from turnlog.projections.transcript import Entry, transcript
from turnlog.projections.view import Seen, view
from turnlog.session import receipts, stored_files
from turnlog.session.home import Home
from turnlog.session.journal import Admitted, Journal, admit
from turnlog.session.receipts import Receipt
from turnlog.sessions import payloads, rules
from turnlog.sessions.blocks import Attachment, Reader
from turnlog.sessions.endpoints import DEFAULT_BASE_URL, without_credentials
from turnlog.sessions.events import (
    Ending,
    Event,
    FileDerived,
    FilesDecided,
    FileStaged,
    RequestSent,
    SessionStarted,
    Settings,
    UserMessage,
)
from turnlog.sessions.history import History
from turnlog.sessions.readings import Reading
from turnlog.sessions.records import Record

if TYPE_CHECKING:
    from turnlog.attachments.texts import Text

Attachable = Source | Attachment | Receipt

_OURS = {SessionStarted, RequestSent, FilesDecided, FileDerived, FileStaged}


class Session:
    """A session as of one version. Get one from `Store.session`.

    The handle moves forward when it appends or is refreshed, and at no other time. Threads may
    share one. Two handles on one session are two writers: the one that falls behind is refused.
    """

    def __init__(self, home: Home, history: History) -> None:
        self._journal = Journal(home, history)
        self._objects = home.objects
        self._history = history
        self._settings: Record | None = None

    def __repr__(self) -> str:
        return f"<Session {self.name!r} at version {self.version}>"

    @property
    def name(self) -> str:
        return self._history.name

    @property
    def home(self) -> Path:
        return self._journal.home.path

    @property
    def version(self) -> int:
        """The number of events so far, inherited ones included."""
        return self._journal.standing.version

    @property
    def requests(self) -> int:
        """The number of attempts so far."""
        return self._journal.standing.requests

    @property
    def settings(self) -> Settings | None:
        if (version := self._journal.standing.settings) is None:
            return None
        if (record := self._settings) is None or record.version != version:
            record = self._settings = self._history.record(version)
        assert isinstance(record.event, Settings)
        return record.event

    def refresh(self) -> None:
        """Catch up with what other writers have appended."""
        self._journal.refresh()

    def append(
        self, *events: Event, expected_version: int | None = None, key: str | None = None
    ) -> int:
        """Log the events, all or none, and return the last one's version once they are durable.

        `expected_version` defaults to this handle's version. An append that repeats an earlier
        one's `key` writes nothing, and returns what that one returned.
        """
        if not events:
            return self.version
        admitted = [*map(_admit, events)]
        for event, _ in admitted:
            if event.sources and isinstance(event, UserMessage) and event.receipts:
                return self._redeem(admitted, expected_version, key)
        return self._journal.write(admitted, expected_version, key)

    def attach(
        self,
        source: Source,
        name: str | None = None,
        *,
        media_type: str | None = None,
        as_file: bool = False,
        reader: Reader | None = None,
    ) -> Attachment:
        """The same as `Store.attach`."""
        return stored_files.attach(self._objects, source, name, media_type, as_file, reader)

    def stage(self, file: Source | Attachment, name: str | None = None) -> Receipt:
        """Store a file for a later message of this session. The receipt lasts 24 hours."""
        with self._objects.pinned():
            block = file if isinstance(file, Attachment) else self.attach(file, name)
            stored_files.check_attachments(self._objects, UserMessage.of(block))
            return receipts.issue(self._journal, block)

    def compose(self, text: str, attach: Iterable[Attachable] = ()) -> UserMessage:
        """Make a message of `text` and each file, block or receipt. Nothing is logged."""
        items = _listed(attach)
        staged = {
            r.id: receipts.resolve(self._journal, r.id) for r in items if isinstance(r, Receipt)
        }
        blocks = [
            staged[item.id] if isinstance(item, Receipt)
            else item if isinstance(item, Attachment)
            else self.attach(item)
            for item in items
        ]  # fmt: skip
        if not text and not blocks:
            raise InvalidArgumentError("the message is empty: give some text or attach a file")
        message = UserMessage(UserMessage.of(*([text] if text else []), *blocks).blocks, (*staged,))
        stored_files.check_attachments(self._objects, message)
        return message

    def say(self, text: str, attach: Iterable[Attachable] = (), *, key: str | None = None) -> int:
        """Compose a user message and append it."""
        attach = _listed(attach)
        try:
            return self.append(self.compose(text, attach), key=key)
        except FileNotStagedError:
            # A retry finds its receipts used up by the very message that it repeats.
            earlier = None if key is None else self._journal.logged_with(key)
            cited = tuple(dict.fromkeys(item.id for item in attach if isinstance(item, Receipt)))
            match earlier:
                case Record(event=UserMessage() as said) if said.receipts == cited:
                    if said.text == payloads.well_formed(text):
                        return earlier.version
            raise

    def configure(self, *, reason: str = "", **changes: Any) -> None:
        """Change some fields of the `Settings`. If that changes nothing, nothing is logged."""
        with self._journal.lock:
            old = self.settings
            fields = (asdict(old) if old else {"base_url": DEFAULT_BASE_URL}) | changes
            try:
                new, _ = _admit(Settings(**fields))
            except TypeError as error:
                raise InvalidArgumentError(f"cannot configure the session: {error}") from error
            changed = [name for name in changes if getattr(new, name) != getattr(old, name, None)]
            if changed:
                reason = reason or (f"changed {', '.join(changed)}" if old else "")
                self.append(replace(new, reason=reason))

    def decide_files(self) -> FilesDecided | None:
        """Choose a reader for each file that has none, and log it. Making a request does this."""
        with self._journal.lock:
            if not self._journal.files().due:
                return None
        from turnlog.session.deciding import decide_files

        return decide_files(self._journal)

    def next_request(self) -> Request:
        """The request that the history calls for now. It is not logged."""
        return self._request(log=False)

    def log_request(self) -> Request:
        """Log the next request durably and return it. Call it once for each attempt to send."""
        return self._request(log=True)

    def recover(self, ending: Ending = "interrupted") -> None:
        """Close a turn that was left unfinished, with one result for each open call."""
        with self._journal.lock:
            self.append(*rules.closing_events(self._journal.standing, ending))

    def transcript(self, after: int = 0) -> Iterator[Entry]:
        """Every event with a version above `after`."""
        with self._history.naming_damage():
            yield from transcript(self._history.read(after, self.version))

    def view(self) -> list[Seen]:
        """The messages as the model sees them, in no provider's format."""
        self.decide_files()
        with self._history.naming_damage():
            return view(self._history.read, self.version)

    def files(self) -> dict[str, Attachment]:
        """This session's attachments, by the paths that the model is given."""
        with self._journal.lock:
            return self._journal.files().by_path()

    def readings(self) -> list[Reading]:
        """How each attachment now reaches the model, and why."""
        self.decide_files()
        with self._journal.lock:
            return list(self._journal.files().readings.values())

    def path(self, attachment: Attachment) -> Path:
        """A read-only file that has the attachment's name and content."""
        stored_files.check_attachments(self._objects, UserMessage.of(attachment))
        return self._objects.link(attachment.attachment_id, attachment.name)

    def text(self, attachment: Attachment, limit: int | None = None) -> "Text":
        """An attachment's text, or at least `limit` bytes of it. Raises ExtractionError."""
        from turnlog.session.deriving import text_of

        stored_files.check_attachments(self._objects, UserMessage.of(attachment))
        return text_of(self._journal, attachment, limit)

    def snapshot(self) -> None:
        """Bring the snapshots up to date now, so that the next cold start need not."""
        with self._journal.lock:
            self._journal.bodies()

    def _request(self, *, log: bool) -> Request:
        journal = self._journal
        while True:
            rules.check_sendable(journal.standing)
            self.decide_files()
            with journal.lock, self._history.naming_damage():
                if journal.files().due:  # Another thread has just added a file.
                    continue
                rules.check_sendable(journal.standing)
                bodies = journal.bodies()
                body, url = bodies.body(self._objects.read), bodies.prompt.url
                request = Request(
                    self.requests + 1, url, {"content-type": "application/json"}, body
                )
                if log:
                    plan = bodies.prompt.plan()
                    sent = RequestSent(url, len(body), RENDERER, plan.recipe)
                    journal.write([admit(sent, bodies.digest(body), *plan.pieces)])
                return request

    def _redeem(self, admitted: list[Admitted], expected: int | None, key: str | None) -> int:
        with self._journal.lock:
            if key is None or self._journal.logged_with(key) is None:
                for event, _ in admitted:
                    for receipt in event.receipts if isinstance(event, UserMessage) else ():
                        receipts.resolve(self._journal, receipt)
            return self._journal.write(admitted, expected, key)


def _listed(attach: Iterable[Attachable]) -> list[Attachable]:
    if isinstance(attach, str | bytes | Path):
        raise InvalidArgumentError("attach takes a list of files, as in attach=[path]")
    return list(attach)


def _admit(event: Event) -> Admitted:
    if type(event) is Settings and isinstance(event.base_url, str):
        event = replace(event, base_url=without_credentials(event.base_url))
    elif type(event) in _OURS:
        raise InvalidEventError(f"{event.type} events are written by turnlog alone")
    return admit(event)

"""A handle on one session: append to it, and ask it for the next request."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from turnlog.attachments.ingest import Source
from turnlog.errors import DamageError, FileNotStagedError, InvalidArgumentError, InvalidEventError
from turnlog.projections.recipes import Request
from turnlog.projections.seen import Seen
from turnlog.projections.transcript import Entry, transcript
from turnlog.projections.view import view
from turnlog.session import admission, receipts, stored_files
from turnlog.session.admission import Attachable
from turnlog.session.context import Context
from turnlog.session.home import Home
from turnlog.session.inbox import Inbox
from turnlog.session.journal import Admitted, Journal, admit
from turnlog.session.ownership import Ownership
from turnlog.session.receipts import Receipt
from turnlog.sessions import payloads, rules
from turnlog.sessions.blocks import Attachment, Reader
from turnlog.sessions.endpoints import BASE_URLS, without_credentials
from turnlog.sessions.events import (
    Compacted,
    CompactionStarted,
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
from turnlog.sessions.recorded_events import RecordedRequest, RecordedResponse
from turnlog.sessions.records import Record

if TYPE_CHECKING:
    from turnlog.attachments.texts import Text

_OURS = {
    SessionStarted,
    RequestSent,
    RecordedRequest,
    RecordedResponse,
    FilesDecided,
    FileDerived,
    FileStaged,
    CompactionStarted,
    Compacted,
}


class Session:
    """A session as of one version. Get one from `Store.session`.

    The handle moves forward when it appends or is refreshed, and at no other time. Threads may
    share one. Two handles on one session are two writers: the one that falls behind is refused.
    """

    def __init__(self, home: Home, history: History) -> None:
        self.journal = Journal(home, history)
        """For the runtime. A program should need only the other attributes."""
        self.inbox = Inbox(self.journal)
        self.context = Context(self.journal)
        self._objects = home.objects
        self._history = history

    def __repr__(self) -> str:
        return f"<Session {self.name!r} at version {self.version}>"

    @property
    def name(self) -> str:
        return self._history.name

    @property
    def home(self) -> Path:
        return self.journal.home.path

    @property
    def version(self) -> int:
        """The number of events so far, inherited ones included."""
        return self.journal.standing.version

    @property
    def requests(self) -> int:
        """The number of attempts so far."""
        return self.journal.standing.requests

    @property
    def settings(self) -> Settings | None:
        return self.journal.settings()

    def refresh(self) -> None:
        """Catch up with what other writers have appended."""
        self.journal.refresh()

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
            if event.sources and isinstance(event, UserMessage) and event.attachments:
                admission.refuse_if_child(self.journal)
                return self._redeem(admitted, expected_version, key)
        return self.journal.write(admitted, expected_version, key)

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
        admission.refuse_if_child(self.journal)
        with self._objects.pins.keeping():
            block = file if isinstance(file, Attachment) else self.attach(file, name)
            self._check_stored(block)
            return receipts.issue(self.journal, block)

    def compose(self, text: str, attach: Iterable[Attachable] = ()) -> UserMessage:
        """Make a message of `text` and each file, block or receipt. Nothing is logged."""
        return admission.compose(self.journal, text, attach)

    def say(self, text: str, attach: Iterable[Attachable] = (), *, key: str | None = None) -> int:
        """Compose a user message and append it."""
        attach = admission.listed(attach)
        try:
            with self._objects.pins.keeping():
                return self.append(self.compose(text, attach), key=key)
        except FileNotStagedError:
            # A retry finds its receipts used up by the very message that it repeats.
            earlier = None if key is None else self.journal.logged_with(key)
            cited = tuple(dict.fromkeys(item.id for item in attach if isinstance(item, Receipt)))
            match earlier:
                case Record(event=UserMessage() as said) if said.receipts == cited:
                    if said.text == payloads.well_formed(text):
                        return earlier.version
            raise

    def configure(self, *, reason: str = "", **changes: Any) -> None:
        """Change some fields of the `Settings`. If that changes nothing, nothing is logged."""
        with self.journal.lock:
            old = self.settings
            current = asdict(old) if old else {}
            if (fields := current | changes) == current:
                return
            provider = fields.get("provider", "openai-chat")
            if "base_url" not in changes and (old is None or old.provider != provider):
                fields["base_url"] = BASE_URLS.get(provider, "")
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
        with self.journal.lock:
            if not self.journal.files().due:
                return None
        from turnlog.session.deciding import decide_files

        return decide_files(self.journal)

    def next_request(self) -> Request:
        """The request that the history calls for now. It is not logged."""
        return self._request(log=False)

    def log_request(self) -> Request:
        """Log the next request durably and return it. Call it once for each attempt to send."""
        return self._request(log=True)

    def recover(self, ending: Ending = "interrupted") -> None:
        """Close a turn that was left unfinished, with one result for each open call."""
        with self.journal.lock:
            self.append(*rules.closing_events(self.journal.standing, ending))

    def withdraw(
        self, files: Iterable[str] = (), messages: Iterable[int] = (), reason: str = ""
    ) -> None:
        """Keep files (by name, path or id) and messages (by version) out of all later requests."""
        ownership = Ownership(self.journal)
        try:
            event = self.context.withdrawal(files, messages, reason)
            self.append(*rules.closing_events(self.journal.standing, "interrupted"), event)
        finally:
            ownership.close()

    def transcript(self, after: int = 0, upto: int | None = None) -> Iterator[Entry]:
        """Every event with a version above `after`, and no higher than `upto`."""
        last = self.version if upto is None else min(upto, self.version)
        with self._history.naming_damage():
            yield from transcript(self._history.read(after, last))

    def view(self) -> list[Seen]:
        """The messages as the model sees them, in no provider's format. It logs nothing.

        It stops short of a message whose files are yet to be decided.
        """
        with self._history.naming_damage():
            return view(self._history.read, self.version)

    def files(self) -> dict[str, Attachment]:
        """This session's attachments, by the paths that the model is given."""
        with self.journal.lock:
            return self.journal.files().by_path()

    def readings(self) -> list[Reading]:
        """How each attachment that has been decided reaches the model, and why."""
        with self.journal.lock:
            return list(self.journal.files().readings.values())

    def path(self, attachment: Attachment) -> Path:
        """A read-only file that has the attachment's name and content."""
        self._check_stored(attachment)
        return self._objects.link(attachment.attachment_id, attachment.name)

    def text(self, attachment: Attachment, limit: int | None = None) -> "Text":
        """An attachment's text, or at least `limit` bytes of it. Raises ExtractionError."""
        from turnlog.session.deriving import text_of

        self._check_stored(attachment)
        return text_of(self.journal, attachment, limit)

    def snapshot(self) -> None:
        """Bring the snapshots up to date now, so that the next cold start need not."""
        with self.journal.lock:
            self.journal.bodies()

    def _request(self, *, log: bool) -> Request:
        journal = self.journal
        if not log and self._history.losses(self.version):  # Logging would find it by itself.
            journal.pass_erasure()
        while True:
            rules.check_sendable(journal.standing)
            self.decide_files()
            with journal.lock, self._history.naming_damage():
                if journal.files().due:  # Another thread has just added a file.
                    continue
                rules.check_sendable(journal.standing)
                bodies = journal.bodies()
                body, prompt = bodies.body(self._read_object), bodies.prompt
                plan, wire = prompt.plan(), prompt.wire
                sent = RequestSent(prompt.url, len(body), wire.renderer, plan.recipe, wire.headers)
                request = Request.of(self.requests + 1, sent, body)
                if not log or journal.write_if_current(
                    [admit(sent, bodies.digest(body), *plan.pieces)]
                ):
                    return request

    def _check_stored(self, attachment: Attachment) -> None:
        stored_files.check_attachments(self._objects, UserMessage.of(attachment))

    def _read_object(self, object_id: str) -> bytes:
        try:
            return self._objects.read(object_id)
        except DamageError:
            from turnlog.session.deriving import restore

            for reading in self.readings():
                if reading.text and reading.text.text_id == object_id:
                    restore(self.journal, reading)
            return self._objects.read(object_id)

    def _redeem(self, admitted: list[Admitted], expected: int | None, key: str | None) -> int:
        with self.journal.lock:
            if key is None or self.journal.logged_with(key) is None:
                for event, _ in admitted:
                    admission.redeem(self.journal, getattr(event, "receipts", ()))
            return self.journal.write(admitted, expected, key)


def _admit(event: Event) -> Admitted:
    if type(event) is Settings and isinstance(event.base_url, str):
        event = replace(event, base_url=without_credentials(event.base_url))
    elif type(event) in _OURS or getattr(event, "type", "").startswith("audit/"):
        raise InvalidEventError(f"{event.type} events are written by turnlog alone")
    return admit(event)

"""A handle on one session: append to it, and ask it for the next request."""

import hmac
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from turnlog.attachments.index import Index
from turnlog.attachments.ingest import Source
from turnlog.attachments.objects import Objects
from turnlog.errors import (
    InvalidArgumentError,
    InvalidEventError,
    KeyReusedError,
    VersionConflictError,
)
from turnlog.projections.bodies import Bodies
from turnlog.projections.chat_completions import RENDERER
from turnlog.projections.recipes import Request
from turnlog.projections.snapshots import Snapshots
from turnlog.projections.transcript import Entry, transcript
from turnlog.projections.view import view
from turnlog.sessions import payloads, rules
from turnlog.sessions.blocks import Attachment
from turnlog.sessions.endpoints import DEFAULT_BASE_URL, without_credentials
from turnlog.sessions.events import (
    Ending,
    Event,
    Message,
    RequestSent,
    SessionStarted,
    Settings,
    UserMessage,
)
from turnlog.sessions.history import History
from turnlog.sessions.log import now
from turnlog.sessions.records import Header, Position, Record, seal
from turnlog.stored_files import attach as attach_file
from turnlog.stored_files import check_attachments

SNAPSHOT_EVERY = 256
"""Events. A cold start folds at most this many beyond its snapshot."""

_STANDING_EVERY = 32

_Admitted = tuple[Event, tuple[bytes, ...]]


class Home(Struct, frozen=True):
    """What a session needs from its store."""

    path: Path
    objects: Objects
    index: Index
    actor: bytes | None
    snapshot_due: Callable[[str], None]


class Session:
    """A session as of one version. Get one from `Store.session`.

    The handle moves forward when it appends or is refreshed, and at no other time. Threads may
    share one. Two handles on one session are two writers: the one that falls behind is refused.
    """

    def __init__(self, home: Home, history: History) -> None:
        self._home = home
        self._history = history
        self._snapshots = Snapshots(home.index, history)
        self._lock = threading.RLock()
        self._standing, head = self._snapshots.standing()
        self._head: Position | Record = head or history.start
        self._settings: Record | None = None
        self._bodies: Bodies | None = None  # Loaded when a request is first wanted.
        self._unrendered: list[Record] = []
        self.refresh()

    def __repr__(self) -> str:
        return f"<Session {self.name!r} at version {self.version}>"

    @property
    def name(self) -> str:
        return self._history.name

    @property
    def home(self) -> Path:
        return self._home.path

    @property
    def version(self) -> int:
        """The number of events so far, inherited ones included."""
        return self._standing.version

    @property
    def requests(self) -> int:
        """The number of attempts so far."""
        return self._standing.requests

    @property
    def settings(self) -> Settings | None:
        with self._lock:
            if (version := self._standing.settings) is None:
                return None
            if self._settings is None or self._settings.version != version:
                self._settings = self._history.record(version)
            assert isinstance(self._settings.event, Settings)
            return self._settings.event

    def refresh(self) -> None:
        """Catch up with what other writers have appended."""
        with self._lock, self._history.naming_damage():
            before = self.version
            for record in self._history.read(before):
                self._advance(rules.follow(self._standing, record), [record])
            if self.version - before >= _STANDING_EVERY:
                self._snapshots.save_standing(self._standing, self._position)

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
        if key is None:
            return self._write(admitted, expected_version)
        secret, text = self._history.start.salts[0], key.encode(errors="surrogatepass")
        keyed = hmac.digest(secret, text, "sha256")[:16]
        try:
            return self._write(admitted, expected_version, keyed)
        except (InvalidEventError, VersionConflictError):
            if (version := self._repeated(admitted, keyed)) is None:
                raise
            return version

    def attach(
        self,
        source: Source,
        name: str | None = None,
        *,
        media_type: str | None = None,
        as_file: bool = False,
    ) -> Attachment:
        """The same as `Store.attach`."""
        return attach_file(self._home.objects, source, name, media_type, as_file=as_file)

    def compose(self, text: str, attach: Iterable[Source | Attachment] = ()) -> UserMessage:
        """Store each file in `attach`, and make a message of `text` and them. Nothing is logged."""
        if isinstance(attach, str | bytes | Path):
            raise InvalidArgumentError("attach takes a list of files, as in attach=[path]")
        blocks = [a if isinstance(a, Attachment) else self.attach(a) for a in attach]
        if not text and not blocks:
            raise InvalidArgumentError("the message is empty: give some text or attach a file")
        message = UserMessage.of(*([text] if text else []), *blocks)
        check_attachments(self._home.objects, message)
        return message

    def say(
        self, text: str, attach: Iterable[Source | Attachment] = (), *, key: str | None = None
    ) -> int:
        """Compose a user message and append it."""
        return self.append(self.compose(text, attach), key=key)

    def configure(self, *, reason: str = "", **changes: Any) -> None:
        """Change some fields of the `Settings`. If that changes nothing, nothing is logged."""
        with self._lock:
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

    def next_request(self) -> Request:
        """The request that the history calls for now. Nothing is logged."""
        with self._lock, self._history.naming_damage():
            rules.check_sendable(self._standing)
            bodies = self._rendered()
            body = bodies.body(self._home.objects.read)
            headers = {"content-type": "application/json"}
            return Request(self.requests + 1, bodies.prompt.url, headers, body)

    def log_request(self) -> Request:
        """Log the next request durably and return it. Call it once for each attempt to send."""
        with self._lock:
            request = self.next_request()
            bodies = self._rendered()
            plan = bodies.prompt.plan()
            sent = RequestSent(request.url, len(request.body), RENDERER, plan.recipe)
            event, payload = payloads.admit(sent)
            self._write([(event, (payload, bodies.digest(request.body), *plan.pieces))])
            return request

    def recover(self, ending: Ending = "interrupted") -> None:
        """Close a turn that was left unfinished, with one result for each open call."""
        with self._lock:
            self.append(*rules.closing_events(self._standing, ending))

    def transcript(self, after: int = 0) -> Iterator[Entry]:
        """Every event with a version above `after`."""
        with self._history.naming_damage():
            yield from transcript(self._history.read(after, self.version))

    def view(self) -> list[Message]:
        """The messages as the model sees them, with a handle in place of each file."""
        has_tools = bool(self.settings and self.settings.tools)
        with self._history.naming_damage():
            return list(view(self._history.read(0, self.version), has_tools=has_tools))

    def files(self) -> dict[str, Attachment]:
        """This session's attachments, by the paths that the model is given."""
        with self._lock:
            return dict(self._rendered().prompt.files)

    def path(self, attachment: Attachment) -> Path:
        """A read-only file that has the attachment's name and content."""
        check_attachments(self._home.objects, UserMessage.of(attachment))
        return self._home.objects.link(attachment.attachment_id, attachment.name)

    def snapshot(self) -> None:
        """Bring the snapshots up to date now, so that the next cold start need not."""
        with self._lock:
            self._rendered()

    @property
    def _position(self) -> Position:
        return Position(self._head.stream, self._head.version, self._head.hash)

    def _write(
        self, admitted: Sequence[_Admitted], expected: int | None = None, key: bytes | None = None
    ) -> int:
        with self._lock:
            if expected is not None:
                self._expect(expected)
            history, standing, head = self._history, self._standing, self._head
            last, records, refers = head.version + len(admitted), [], False
            for event, parts in admitted:
                standing, request, call = rules.advance(standing, event)
                own_key = key if standing.version == last else None
                header = Header(
                    now(), event.affects_request, request, call, own_key, self._home.actor
                )
                records.append(head := seal(history.stream, head, header, event, parts))
                if event.sources:
                    refers = True
            if refers:
                with self._home.objects.pinned():
                    for event, _ in admitted:
                        check_attachments(self._home.objects, event)
                    history.log.append(records)
            else:
                history.log.append(records)
            self._advance(standing, records)
            if last % SNAPSHOT_EVERY < len(records):
                self._home.snapshot_due(self.name)
            return last

    def _expect(self, version: int) -> None:
        if version > self.version:
            self.refresh()
        if version != self.version:
            raise VersionConflictError(
                f"session {self.name!r} is at version {self.version}, not {version}, "
                "so nothing was written"
            )

    def _repeated(self, admitted: Sequence[_Admitted], key: bytes) -> int | None:
        """What an earlier append with this key returned, if there was one."""
        version = self._history.log.recorder.version_of_key(self._history.stream, key)
        if version is None:
            return None
        earlier = self._history.read(max(0, version - len(admitted)), version)
        if [tuple(record.parts) for record in earlier] != [parts for _, parts in admitted]:
            raise KeyReusedError(f"this key was used at version {version} for different events")
        if self.version < version:
            self.refresh()
        return version

    def _advance(self, standing: rules.Standing, records: list[Record]) -> None:
        self._standing, self._head = standing, records[-1]
        if self._bodies is not None:
            self._unrendered += records

    def _rendered(self) -> Bodies:
        """The prompt fold, brought up to this handle's version."""
        # If folding fails half way, the next call starts again from the snapshot.
        bodies, self._bodies = self._bodies, None
        records: Iterable[Record] = self._unrendered
        self._unrendered = []
        if bodies is None:
            bodies = self._snapshots.bodies(upto=self.version)
            records = self._history.read(bodies.prompt.version, self.version)
        before = bodies.prompt.version
        with self._history.naming_damage():
            for record in records:
                bodies.prompt.apply(record, self._history.read)
        if before // SNAPSHOT_EVERY != self.version // SNAPSHOT_EVERY:
            self._snapshots.save_bodies(bodies, self._position)
            self._snapshots.save_standing(self._standing, self._position)
        self._bodies = bodies
        return bodies


def _admit(event: Event) -> _Admitted:
    if type(event) is Settings and isinstance(event.base_url, str):
        event = replace(event, base_url=without_credentials(event.base_url))
    elif type(event) in (RequestSent, SessionStarted):
        raise InvalidEventError(f"{event.type} events are written by turnlog alone")
    event, payload = payloads.admit(event)
    return event, (payload,)

"""The home that each trial starts from, and what must be true of it after any fault."""

import random
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

from tests.samples import picture
from turnlog import Agent, Model, Store
from turnlog.runtime.search import search
from turnlog.sessions.records import Position

SECRET = b"zq7marker9xk"
SECRET_FILE = SECRET * 9
SECRET_NAME = f"{SECRET.decode()}.txt"
ORPHAN = b"\0an object that no event refers to"
EXPIRED = b"\0a file whose receipt has expired"
DATA = random.Random(0).randbytes(60_000)


class Scene:
    """One process's use of a trial's folder. It tells `acknowledge` of each append that returns."""

    def __init__(self, folder: Path, url: str, acknowledge: Callable[..., None]) -> None:
        self.folder, self.home, self.acknowledge = folder, folder / "home", acknowledge
        self.agent = Agent(Model("m", url, retries=0), tools=[search])

    @cached_property
    def store(self) -> Store:
        store = Store(self.home)
        append = store.log.append

        def acknowledged(records) -> None:
            append(records)
            self.acknowledge("append", [[r.stream, r.version, r.hash.hex()] for r in records])

        store.log.append = acknowledged
        return store

    def close(self) -> None:
        if store := self.__dict__.pop("store", None):
            store.close()

    def talk(self, name: str, text: str, *files) -> None:
        reply = self.agent.run_sync(self.store.session(name), text, files)
        assert reply.text == "ok", f"the reply in session {name} was {reply.text!r}"

    def build(self) -> None:
        store = self.store
        self.talk("s", "Notes.", store.attach(b"row one\nrow two\n", "notes.txt"))
        self.talk("s", "More.")
        self.talk("secret", "Hello.")
        self.talk("secret", "@search", store.attach(SECRET_FILE, SECRET_NAME))
        store.session("secret").snapshot()
        with patch("turnlog.session.receipts.now", lambda: 0):
            store.session("s").stage(EXPIRED, "expired.bin")
        store.attach(ORPHAN, "orphan.bin")
        with Store(self.folder / "origin") as origin:
            session = origin.session("imported")
            self.agent.run_sync(session, "Two files.", [origin.attach(DATA[:9000], "a.bin")])
            self.agent.run_sync(session, "The other.", [origin.attach(picture(), "b.png")])
            origin.export("imported", self.folder / "in.turnlog")
        (self.folder / "kept.checkpoint").write_text(store.checkpoint().text)

    def check_events(self, appends: list[list]) -> None:
        for stream, version, digest in (event for append in appends for event in append):
            held = self.store.log.holds(Position(stream, version, bytes.fromhex(digest)))
            assert held, f"event {version} of stream {stream} was acknowledged, and is gone"

    def verify(self, store: Store | None = None):
        """Against the checkpoint of the events that it started with, so those must be there too."""
        kept = self.folder / "kept.checkpoint"
        report = (store or self.store).verify(
            checkpoint=kept.read_text() if kept.exists() else None
        )
        assert report.ok, report.failures
        assert not any("not finished" in note for note in report.notes), report.notes
        return report

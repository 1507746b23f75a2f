"""Take a store or a bundle apart, and put it together again as a forger would."""

import base64
import json
import sqlite3
import tarfile
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from hashlib import sha256
from itertools import groupby

import msgpack
import zstandard

from tests.samples import sql
from turnlog.replay.bundles import manifest as layout
from turnlog.replay.proofs import merkle
from turnlog.replay.proofs.notes import Signer

TIME, KEY, EPOCH, PARENT = 0, 4, 6, 7
"""Places in a header."""


def plain(content):
    return b"\1" + bytes(16) + content


def content(part):
    return zstandard.decompress(part[17:]) if part[0] == 2 else part[17:]


def commitment(part):
    return part[1:] if part[0] == 0 else sha256(part[1:17] + content(part)).digest()


@dataclass
class Event:
    stream: str
    version: int
    type: str
    hash: bytes
    header: list
    parts: list

    @classmethod
    def of(cls, stream, version, event_type, state):
        digest, header, parts = msgpack.unpackb(state)
        return cls(stream, version, event_type, digest, msgpack.unpackb(header), parts)

    @property
    def row(self):
        state = msgpack.packb([self.hash, msgpack.packb(self.header), self.parts])
        return self.stream, self.version, self.type, state

    @property
    def payload(self):
        return json.loads(content(self.parts[0]))

    @payload.setter
    def payload(self, value):
        self.parts[0] = plain(json.dumps(value).encode())


def rechain(events):
    """Make every hash right again."""
    hashes = {}
    for event in events:
        previous = hashes.get((event.stream, event.version - 1), bytes(32))
        if parent := event.header[PARENT]:
            previous = parent[2] = hashes.get((parent[0], parent[1]), parent[2])
        header = msgpack.packb(event.header)
        line = f"{event.stream} {event.version} {event.type} {len(header)}\n".encode()
        hashed = previous + line + header + b"".join(map(commitment, event.parts))
        event.hash = hashes[event.stream, event.version] = sha256(hashed).digest()
    return events


def changes(events):
    """Each change to one event or part: its name, the event at fault, and the events after it."""
    for at, event in enumerate(events):
        for name, changed in _changes_at(events, at):
            yield f"{name} at {event.type} {event.version}", event, changed


def _changes_at(events, at):
    event = events[at]
    later = [n for n in range(at + 1, len(events)) if events[n].stream == event.stream]
    yield "drop", deepcopy(events[:at] + events[at + 1 :])
    changed = deepcopy(events)
    changed[at].header[TIME] += 1
    yield "backdate", changed
    changed = deepcopy(events)
    for n in [at, *later]:
        changed[n].version += 1
    changed.insert(at, deepcopy(event))
    yield "repeat" if later else "append", changed
    if later:
        changed = deepcopy(events)
        first, second = changed[at], changed[later[0]]
        first.version, second.version = second.version, first.version
        changed[at], changed[later[0]] = second, first
        yield "swap", changed
    for name, parts in _changed_parts(event.parts):
        changed = deepcopy(events)
        changed[at].parts = parts
        yield name, changed


def _changed_parts(parts):
    yield "add a part", [*parts, plain(b"\x92\x90\x90")]
    for n, part in enumerate(parts):
        before, after = parts[:n], parts[n + 1 :]
        yield f"alter part {n}", [*before, plain(content(part) + b" "), *after]
        yield f"blank part {n}", [*before, b"\0" + commitment(part), *after]
        yield f"repeat part {n}", [*before, part, part, *after]
        if len(parts) > 1:
            yield f"remove part {n}", before + after
        if after:
            yield f"swap part {n}", [*before, after[0], part, *after[1:]]


def stored_events(home):
    columns = "originator_id, originator_version, topic, state"
    return [Event.of(*row) for row in sql(home, f"SELECT {columns} FROM events ORDER BY rowid")]


def store_events(home, events):
    """In place of all that the home has, with no gap in the ordinals."""
    rows = [(n, *event.row, event.header[KEY]) for n, event in enumerate(events, 1)]
    columns = "rowid, originator_id, originator_version, topic, state, key"
    with closing(sqlite3.connect(home / "log.sqlite3")) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("DROP TRIGGER IF EXISTS no_gaps")
        database.execute("DROP INDEX IF EXISTS event_keys")
        database.execute("DELETE FROM events")
        database.executemany(f"INSERT INTO events ({columns}) VALUES (?,?,?,?,?,?)", rows)


class Forgery:
    """A bundle's `files`, `manifest` and `events`. Change them, then call `write`."""

    def __init__(self, path):
        self._path = path.with_name("forged.turnlog")
        with tarfile.open(path) as archive:
            self.files = {member.name: archive.extractfile(member).read() for member in archive}
        self.manifest = json.loads(self.files["manifest.json"])
        self.events, data = [], self.files["events"]
        while data:
            end = 4 + int.from_bytes(data[:4])
            self.events.append(Event.of(*msgpack.unpackb(data[4:end])))
            data = data[end:]

    def first(self, event_type):
        return next(event for event in self.events if event.type == event_type)

    def add(self, event_type, payload, *parts, affects_request=False):
        """An event at the end."""
        last = self.events[-1]
        header = [last.header[TIME], affects_request, *[None] * 4, last.header[EPOCH], None]
        stored = [plain(json.dumps(payload).encode()), *parts]
        self.events.append(Event(last.stream, last.version + 1, event_type, b"", header, stored))

    def relist(self):
        """Make the manifest agree with the events and the files."""
        names = {span["stream"]: span["name"] for span in self.manifest["spans"]}
        runs = [list(run) for _, run in groupby(self.events, lambda event: event.stream)]
        self.manifest["spans"] = [
            {"stream": a.stream, "first": a.version, "last": z.version, "name": names.get(a.stream)}
            for a, z in ((run[0], run[-1]) for run in runs)
        ]
        self.manifest["expanded"] = 2**40
        return self._list_members()

    def reprove(self):
        """Hash, list and sign the events anew, as the whole of a log that has another key."""
        leaves = [merkle.leaf(event.hash) for event in rechain(self.events)]
        signer, root = self._signer(), base64.b64encode(merkle.root(leaves)).decode()
        note = signer.sign(f"{signer.key.name}\n{len(leaves)}\n{root}\nkey {signer.key}\n")
        self.files["checkpoint"] = note.encode()
        self.files["proof"] = msgpack.packb([[*range(1, len(leaves) + 1)], b""])
        return self.relist()

    def sign(self):
        """Sign the manifest with the other key, and write."""
        signer = self._list_members()._signer()
        statement = layout.statement(signer.key.name, json.dumps(self.manifest).encode())
        self.files["signature"] = signer.sign(statement).encode()
        return self.write()

    def write(self):
        self._pack_events()
        if json.loads(self.files["manifest.json"]) != self.manifest:
            self.files["manifest.json"] = json.dumps(self.manifest).encode()
        members = [
            layout.header(name, len(data)) + data + layout.padding(len(data))
            for name, data in self.files.items()
        ]
        self._path.write_bytes(b"".join(members) + layout.END)
        return self._path

    def _pack_events(self):
        rows = [msgpack.packb(event.row) for event in self.events]
        self.files["events"] = b"".join(len(row).to_bytes(4) + row for row in rows)

    def _list_members(self):
        self._pack_events()
        self.manifest["members"] = [
            {"path": name, "bytes": len(data), "sha256": sha256(data).hexdigest()}
            for name, data in list(self.files.items())[2:]
        ]
        return self

    def _signer(self):
        origin = self.files["signature"].decode().partition("\n")[0]
        return Signer(origin, self._path.with_name("forger.key"))

"""A verifier that follows docs/format.md and imports nothing from turnlog.

Whatever it refuses, it refuses with an exception, most often a failed assertion.
"""

import base64
import json
import sqlite3
import tarfile
from contextlib import closing
from hashlib import sha256

import msgpack
import zstandard
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

ERASURES = ("audit/erased", "audit/expired")


def verify_home(home, checkpoint=None, key=None):
    """Check every chain, object and recipe, and that the log extends the checkpoint.

    Returns each session's request bodies, by name, with None for those that were erased.
    """
    with closing(sqlite3.connect(home / "log.sqlite3")) as database:
        assert database.execute("SELECT version FROM format").fetchall() == [(1,)]
        columns = "rowid, originator_id, originator_version, topic, state"
        rows = database.execute(f"SELECT {columns} FROM events ORDER BY rowid").fetchall()
    assert [row[0] for row in rows] == list(range(1, len(rows) + 1))
    events, histories = _chain(row[1:] for row in rows)
    if checkpoint is not None:
        _, size, root, _ = verify_checkpoint(checkpoint, key)
        assert size <= len(events)
        assert (
            _climb({n: event["hash"] for n, event in enumerate(events[:size])}, size, b"") == root
        )

    def read(object_id):
        digest = object_id.removeprefix("sha256:")
        data = (home / "attachments/v1/file-objects" / digest[:2] / digest).read_bytes()
        assert sha256(data).hexdigest() == digest
        return data

    claims = _claims(histories.pop("store"))
    bodies = {stream: _session(history, read) for stream, history in histories.items()}
    return {claim["name"]: bodies[claim["stream"]] for claim in claims}


def verify_bundle(path, key=None):
    """Check a bundle. Returns the request bodies of its named sessions, as `verify_home` does."""
    with tarfile.open(path, "r:") as archive:
        assert all(member.isfile() and member.mode == 0o600 for member in archive)
        files = [(member.name, archive.extractfile(member).read()) for member in archive]
    assert path.read_bytes().endswith(bytes(1024))
    names = [name for name, _ in files]
    assert names[:5] == ["manifest.json", "signature", "checkpoint", "proof", "events"]
    members = dict(files)
    manifest = json.loads(members["manifest.json"])
    assert manifest["format"] == 1
    assert manifest["members"] == [
        {"path": name, "bytes": len(data), "sha256": sha256(data).hexdigest()}
        for name, data in files[2:]
    ]
    origin, size, root, key = verify_checkpoint(members["checkpoint"], key)
    digest = base64.b64encode(sha256(members["manifest.json"]).digest()).decode()
    assert open_note(members["signature"], key) == [origin, f"bundle {digest}"]

    events, histories = _chain(_frames(members["events"]))
    spans = manifest["spans"]
    assert [event["place"] for event in events] == [
        (span["stream"], version)
        for span in spans
        for version in range(span["first"], span["last"] + 1)
    ]
    assert sum(len(part or b"") for e in events for part in e["parts"]) <= manifest["expanded"]
    ordinals, hashes = msgpack.unpackb(members["proof"])
    leaves = {ordinal - 1: event["hash"] for ordinal, event in zip(ordinals, events, strict=True)}
    assert len(leaves) == len(events)
    assert _climb(leaves, size, hashes) == root

    used = set()

    def read(object_id):
        digest = object_id.removeprefix("sha256:")
        used.add(f"objects/{digest}")
        assert sha256(members[f"objects/{digest}"]).hexdigest() == digest
        return members[f"objects/{digest}"]

    bodies = {s["name"]: _session(histories[s["stream"]], read) for s in spans if s["name"]}
    assert sorted(used) == sorted(names[5:])
    assert manifest["session"] in bodies
    return bodies


def verify_checkpoint(note, key=None):
    """The origin, size, root and public key of a checkpoint whose signature holds."""
    stated = note.decode().split("\n")[3].removeprefix("key ")
    assert key in (None, stated)
    origin, size, root, extension = open_note(note, stated)
    assert origin.startswith("turnlog/")
    assert extension.startswith(f"key {origin}+")
    return origin, int(size), base64.b64decode(root, validate=True), stated


def open_note(note, key):
    """The lines of a note that this public key has signed."""
    name, key_id, encoded = key.split("+", 2)
    public = base64.b64decode(encoded, validate=True)
    assert public[0] == 1
    assert sha256(name.encode() + b"\n" + public).hexdigest()[:8] == key_id
    text, line = note.decode().split("\n\n")
    signature = base64.b64decode(line.split(" ")[-1])
    assert line == f"— {name} {base64.b64encode(signature).decode()}\n"
    assert signature[:4].hex() == key_id
    Ed25519PublicKey.from_public_bytes(public[1:]).verify(signature[4:], f"{text}\n".encode())
    return text.split("\n")


def _climb(leaves, width, hashes):
    """The root, from the data of some leaves, by index, and the merged proof of them."""
    assert all(0 <= index < width for index in leaves)
    known = {index: sha256(b"\0" + data).digest() for index, data in leaves.items()}
    while width > 1:
        above = {}
        for index in sorted(known):
            if index // 2 in above:
                continue
            if index ^ 1 >= width:
                above[index // 2] = known[index]
                continue
            if (sibling := known.get(index ^ 1)) is None:
                sibling, hashes = hashes[:32], hashes[32:]
            pair = sibling + known[index] if index % 2 else known[index] + sibling
            above[index // 2] = sha256(b"\1" + pair).digest()
        known, width = above, (width + 1) // 2
    assert not hashes
    return known[0]


def _frames(data):
    while data:
        end = 4 + int.from_bytes(data[:4], "big")
        assert end <= len(data)
        yield msgpack.unpackb(data[4:end])
        data = data[end:]


def _chain(rows):
    """The events in order, and each stream's history. A dropped part reads None."""
    events, histories = [], {}
    for stream, version, topic, state in rows:
        digest, header, stored = msgpack.unpackb(state)
        if stream not in histories:
            parent = msgpack.unpackb(header)[7]
            histories[stream] = histories[parent[0]][: parent[1]] if parent else []
            assert not parent or histories[stream][-1]["hash"] == parent[2]
        history = histories[stream]
        assert version == len(history) + 1
        parts, commitments = zip(*map(_part, stored), strict=True)
        hashed = history[-1]["hash"] if history else bytes(32)
        hashed += f"{stream} {version} {topic} {len(header)}\n".encode() + header
        assert sha256(hashed + b"".join(commitments)).digest() == digest
        payload = None if parts[0] is None else json.loads(parts[0])
        event = {"hash": digest, "type": topic, "payload": payload, "parts": parts}
        events.append(event | {"place": (stream, version)})
        history.append(events[-1])
    return events, histories


def _part(stored):
    if stored[0] == 0:
        assert len(stored) == 33
        return None, stored[1:]
    assert stored[0] in (1, 2)
    content = zstandard.decompress(stored[17:]) if stored[0] == 2 else stored[17:]
    return content, sha256(stored[1:17] + content).digest()


def _dropped(history):
    return {
        (version, index)
        for version, event in enumerate(history, 1)
        for index, part in enumerate(event["parts"])
        if part is None
    }


def _claims(store):
    """The claims that stand, once each part dropped from the store's stream is accounted for."""
    named = set()
    for version, event in enumerate(store, 1):
        if event["type"] == "audit/erasing":
            named |= {(version, 1)} | {(claim, 0) for claim in event["payload"].get("claims", [])}
    assert _dropped(store) <= named
    return [e["payload"] for e in store if e["type"] == "session/claimed" and e["payload"]]


def _session(history, read):
    """The bodies of one history, once its erasures and objects are accounted for."""
    named, payloads = set(), {v: event["payload"] for v, event in enumerate(history, 1)}
    for version, event in enumerate(history, 1):
        if event["type"] not in ERASURES or event["payload"] is None:
            continue
        if event["payload"].get("whole"):
            assert all(part is None for e in _own(history[: version - 1], event) for part in e)
            return []
        named |= {tuple(pair) for pair in event["payload"].get("parts", [])}
        stand_ins = event["payload"].get("stand_ins", [])
        for (replaced, _), part in zip(stand_ins, event["parts"][1:], strict=True):
            payloads[replaced] = part and json.loads(part)
    assert _dropped(history) <= named
    for payload in filter(None, payloads.values()):
        for source in payload.get("sources", []):
            if isinstance(source, str):
                read(source)
    return _bodies(history, read)


def _own(history, event):
    return [e["parts"] for e in history if e["place"][0] == event["place"][0]]


def _bodies(history, read):
    def expand(segment):
        if isinstance(segment, bytes):
            return segment
        if isinstance(segment, list):
            version, offset, length = segment
            return history[version - 1]["parts"][0][offset : offset + length]
        data = read(segment["object"])
        if "text" not in segment:
            forms = {
                "base64": base64.b64encode,
                "base64url": base64.urlsafe_b64encode,
                "raw": bytes,
            }
            return forms[segment.get("form", "base64")](data)
        text = data[: segment["text"]].decode(errors="ignore")
        return json.dumps(text, ensure_ascii=False)[1:-1].encode()

    def joined(runs):
        used = [msgpack.unpackb(p) for first, count in runs for p in pieces[first : first + count]]
        return b"".join(b"".join([*map(expand, p[1]), *map(joined, p[2:])]) for p in used)

    pieces, bodies = [], []
    for event in history:
        if event["type"] not in ("request/sent", "request/recorded"):
            continue
        pieces += event["parts"][2:]
        if event["parts"][1] is None:
            bodies.append(None)
            continue
        body = joined(event["payload"]["recipe"])
        assert len(body) == event["payload"]["length"]
        assert sha256(body).digest() == event["parts"][1]
        bodies.append(body)
    return bodies

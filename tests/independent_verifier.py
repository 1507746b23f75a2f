"""A verifier that follows docs/format.md and imports nothing from turnlog."""

import base64
import json
import sqlite3
from contextlib import closing
from hashlib import sha256

import msgpack
import zstandard


def verify_home(home):
    """Check every chain, object and recipe. Returns each session's request bodies, by name."""
    with closing(sqlite3.connect(home / "log.sqlite3")) as database:
        assert database.execute("SELECT version FROM format").fetchall() == [(1,)]
        columns = "rowid, originator_id, originator_version, topic, state"
        rows = database.execute(f"SELECT {columns} FROM events ORDER BY rowid").fetchall()
    assert [row[0] for row in rows] == list(range(1, len(rows) + 1))

    histories = {}
    for _, stream, version, topic, state in rows:
        digest, header, stored = msgpack.unpackb(state)
        if stream not in histories:
            parent = msgpack.unpackb(header)[7]
            histories[stream] = histories[parent[0]][: parent[1]] if parent else []
            assert not parent or histories[stream][-1]["hash"] == parent[2]
        history = histories[stream]
        assert version == len(history) + 1
        parts = [zstandard.decompress(p[17:]) if p[0] == 2 else p[17:] for p in stored]
        hashed = history[-1]["hash"] if history else bytes(32)
        hashed += f"{stream} {version} {topic} {len(header)}\n".encode() + header
        for salted, part in zip(stored, parts, strict=True):
            hashed += sha256(salted[1:17] + part).digest()
        assert sha256(hashed).digest() == digest
        payload = json.loads(parts[0])
        for source in payload.get("sources", []):
            if isinstance(source, str):
                _object(home, source)
        history.append({"hash": digest, "type": topic, "payload": payload, "parts": parts})

    claims = [e["payload"] for e in histories["store"] if e["type"] == "session/claimed"]
    return {claim["name"]: _bodies(home, histories[claim["stream"]]) for claim in claims}


def _object(home, object_id):
    digest = object_id.removeprefix("sha256:")
    data = (home / "attachments/v1/file-objects" / digest[:2] / digest).read_bytes()
    assert sha256(data).hexdigest() == digest
    return data


def _bodies(home, history):
    def expand(segment):
        if isinstance(segment, bytes):
            return segment
        if isinstance(segment, list):
            version, offset, length = segment
            return history[version - 1]["parts"][0][offset : offset + length]
        data = _object(home, segment["object"])
        if "text" not in segment:
            return base64.b64encode(data)
        text = data[: segment["text"]].decode(errors="ignore")
        return json.dumps(text, ensure_ascii=False)[1:-1].encode()

    pieces, bodies = [], []
    for event in history:
        if event["type"] == "request/sent":
            pieces += [b"".join(map(expand, msgpack.unpackb(p)[1])) for p in event["parts"][2:]]
            runs = event["payload"]["recipe"]
            body = b"".join(b"".join(pieces[first : first + count]) for first, count in runs)
            assert len(body) == event["payload"]["length"]
            assert sha256(body).digest() == event["parts"][1]
            bodies.append(body)
    return bodies

"""Any name gives a file that is in its own folder, and that a request can name."""

import json
import unicodedata

from turnlog import errors
from turnlog.attachments.names import safe_name

PARTS = [*"./\\ \0\n\t\x7f\x85:*\"'-~%", "..", "\u2028", "\u202e", "\ud800", "\udcff", "\xa0"]
PARTS += ["con", "NUL", "COM¹", "a", "é", "😀" * 63, "x" * 250, " " * 250, ".txt", ".png", ".pdf"]


def odd_name(rng):
    return "".join(rng.choices(PARTS, k=rng.randint(0, 7)))


def test_a_safe_name_is_short_visible_and_stays_as_it_is(fuzz):
    def attempt(rng):
        safe = safe_name(name := odd_name(rng))
        assert safe_name(safe) == safe == safe.rstrip(". ")
        assert 0 < len(safe.encode()) <= 255
        assert not set(safe) & set('/\\<>:"|?*\u202e')
        assert not {"Cc", "Cs", "Zl"} & set(map(unicodedata.category, safe))
        assert safe.partition(".")[0].rstrip(" ").upper() not in ("CON", "NUL", "COM¹")
        return safe == name

    assert fuzz(3000, attempt) == {True, False}


def test_a_file_of_any_name_is_stored_and_sent(fuzz, home, store):
    def attempt(rng):
        try:
            block = store.attach(b"some words", odd_name(rng))
        except errors.ImageError:
            return "no image"
        session = store.session(rng.randbytes(8).hex())
        session.configure(model="m")
        session.say("", [block])
        digest, path = block.attachment_id.removeprefix("sha256:"), session.path(block)
        assert path.resolve().parent == home / "attachments/v1/files" / digest[:2] / digest
        assert path.read_bytes() == b"some words"
        assert json.loads(session.log_request().body)["messages"]
        return "sent"

    assert fuzz(100, attempt) == {"sent", "no image"}
    assert store.verify().failures == []

"""What a bundle may hold: at each limit, and one past it."""

from hashlib import sha256

import msgpack
import pytest

from tests.replay.forgery import EPOCH, TIME, Forgery, content, plain
from turnlog import errors, verify_bundle
from turnlog.replay.proofs.checkpoints import Checkpoint


@pytest.fixture
def forgery(store, session, tmp_path):
    session.say("hello")
    session.log_request()
    store.export("s", tmp_path / "bundle")
    return Forgery(tmp_path / "bundle")


def faults(forgery):
    try:
        return " ".join(f.detail for f in verify_bundle(forgery.reprove().sign()).failures)
    except errors.DamageError as error:
        return error.detail


@pytest.mark.parametrize(("field", "bound"), [(TIME, 2**57), (EPOCH, 2**62)])
def test_times_and_epochs(forgery, field, bound):
    forgery.events[-1].header[field] = bound - 1
    assert faults(forgery) == ""
    forgery.events[-1].header[field] = bound
    assert "out of range" in faults(forgery)


def test_a_streams_id(forgery):
    found = []
    for length in (64, 65):
        for item in forgery.events:
            item.stream = forgery.manifest["spans"][0]["stream"] = "x" * length
        found.append(faults(forgery))
    assert (found[0], "manifest is unreadable" in found[1]) == ("", True)


def test_the_size_of_an_event(forgery, monkeypatch):
    forgery.add("later/type", {}, plain(bytes(10_000)))
    size = sum(len(content(part)) for part in forgery.events[-1].parts)
    monkeypatch.setattr("turnlog.replay.bundles.bundle.MAX_EVENT_BYTES", size + 2 * 17)
    assert faults(forgery) == ""
    forgery.events[-1].parts[1] += b"\0" * (2 * 17 + 1)
    assert "more than any event may" in faults(forgery)


def test_the_length_of_a_request(forgery):
    request = forgery.first("request/sent")
    request.payload |= {"length": 2**32}
    assert "does not rebuild" in faults(forgery)
    request.payload |= {"length": 2**32 + 1}
    assert "over 4 GiB" in faults(forgery)


@pytest.mark.parametrize(("depth", "fault"), [(16, ""), (17, "piece 1 is nested wrongly")])
def test_the_nesting_of_pieces(forgery, depth, fault):
    request = forgery.first("request/sent")
    pieces = [[[], [b"{}"]], *([[], [], [[number, 1]]] for number in range(depth))]
    request.payload |= {"length": 2, "recipe": [[depth, 1]], "renderer": "other/1"}
    request.parts[1:] = map(plain, [sha256(b"{}").digest(), *map(msgpack.packb, pieces)])
    assert faults(forgery) == fault


def test_the_size_of_a_checkpoint(store):
    longest = (checkpoint := store.checkpoint()).text.encode().ljust(64 * 2**10, b"\n")
    assert Checkpoint.parse(longest).size == checkpoint.size
    with pytest.raises(errors.DamageError, match="too long"):
        Checkpoint.parse(longest + b"\n")

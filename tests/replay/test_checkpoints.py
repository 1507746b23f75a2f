import shutil

import pytest

from tests.independent_verifier import verify_checkpoint, verify_home
from tests.replay.forgery import TIME, rechain, store_events, stored_events
from turnlog import UserMessage, errors


def problem(store, checkpoint, key=None):
    [failure] = store.verify(checkpoint=checkpoint, key=key).failures
    assert failure.check == "checkpoint"
    return failure.detail


def test_every_earlier_checkpoint_verifies_as_the_store_grows(home, store, session):
    kept = []
    for more in (1, 250, 3, 300):
        session.append(*[UserMessage.of("more")] * more)
        kept.append(store.checkpoint())
    for made in kept:
        assert store.verify(checkpoint=made.text, key=kept[0].key).signature.established
        assert verify_checkpoint(made.text.encode())[1:3] == (made.size, made.root)
        assert verify_home(home, made.text.encode(), made.key) == {"s": []}


def test_a_cut_tail_a_rollback_and_a_removed_session_show_only_against_a_checkpoint(home, small):
    kept, events, fork = small.checkpoint(), stored_events(home), small.stream("f")
    shutil.rmtree(home / "checkpoints")
    without_fork = [e for e in events if fork not in (e.stream, e.payload.get("stream"))]
    for left in (events[:-1], without_fork):
        store_events(home, left)
        assert small.verify().ok
        assert "cut off, or it was rolled back" in problem(small, kept)
        small.session("s").append(*[UserMessage.of("in their place")] * 9)
        assert "not those that were signed" in problem(small, kept)
        with pytest.raises(AssertionError):
            verify_home(home, kept.text.encode())


def test_a_chain_rewritten_whole_and_signed_anew_fails_the_kept_checkpoint_and_the_pin(home, small):
    kept, events = small.checkpoint(), stored_events(home)
    for event in events:
        event.header[TIME] -= 10**9
    store_events(home, rechain(events))
    with pytest.raises(errors.DamageError, match="no longer extends the last checkpoint"):
        small.checkpoint()
    assert "not the event that was signed at ordinal 1" in problem(small, kept)

    shutil.rmtree(home / "checkpoints")
    forged = small.checkpoint()
    unpinned = small.verify(checkpoint=forged)
    assert (unpinned.ok, unpinned.signature.established) == (True, False)
    assert "signer is not established" in unpinned.notes[0]
    assert "not by the pinned key" in problem(small, forged, kept.key)
    assert "not those that were signed" in problem(small, kept, kept.key)


def test_no_byte_of_a_checkpoint_can_change(store):
    text = store.checkpoint().text.encode()
    for at in range(len(text) - 1):  # The last line feed is one that editors add and remove.
        assert problem(store, text[:at] + bytes([text[at] ^ 1]) + text[at + 1 :])
        assert problem(store, text[:at])  # Even an empty one is not replaced by the home's own.
    assert store.verify(checkpoint=b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")).ok


def test_another_stores_checkpoint_is_refused(store, other):
    assert "it is another store" in problem(store, other.checkpoint())


@pytest.mark.parametrize("spoil", [lambda data: b"", lambda data: bytes(64) + data[64:]])
def test_a_spoilt_tree_is_made_again(home, store, session, other, tmp_path, spoil):
    store.session("long").append(*[UserMessage.of("more")] * 600)
    kept = store.checkpoint()
    leaves = home / "checkpoints/tree/0"
    leaves.write_bytes(spoil(leaves.read_bytes()))
    store.export("s", tmp_path / "bundle")
    assert other.import_bundle(tmp_path / "bundle", key=kept.key).events == 2
    assert store.checkpoint() == kept


def test_a_damaged_last_checkpoint_is_named(home, store):
    store.checkpoint()
    (home / "checkpoints/latest").write_text("noise")
    assert "checkpoints/latest" in problem(store, None)
    with pytest.raises(errors.DamageError, match="checkpoints/latest"):
        store.checkpoint()


def test_an_empty_name_is_not_a_clean_report_of_nothing(store, session):
    with pytest.raises(errors.SessionNotFoundError):
        store.verify("")

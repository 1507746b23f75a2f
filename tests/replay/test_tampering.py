"""Every change at every position of a small store, and of its bundle."""

from itertools import combinations

import pytest
from cryptography.exceptions import InvalidSignature

from tests import independent_verifier
from tests.replay.forgery import Forgery, changes, rechain, store_events, stored_events
from turnlog import verify_bundle

REFUSALS = AssertionError, LookupError, TypeError, ValueError, InvalidSignature
"""How the independent verifier says no."""


def refused_by_both(path, key=None):
    with pytest.raises(REFUSALS):
        independent_verifier.verify_bundle(path, key)
    report = verify_bundle(path, key=key)
    assert not report.ok
    return report.failures


def at_fault(change, event):
    """A repeated event is sound, and its copy is not."""
    return event.version + change.startswith(("repeat at", "append at"))


def test_each_change_to_a_store_is_caught_and_located(home, small):
    checkpoint, events = small.checkpoint(), stored_events(home)
    names = {small.stream(name): name for name in "sf"} | {"store": None}
    last = {event.stream: event for event in events}
    for change, event, changed in changes(events):
        store_events(home, changed)
        failures = small.verify(checkpoint=checkpoint).failures
        assert failures, change
        if not (change.startswith("drop") and event is last[event.stream]):
            places = [(failure.session, failure.event) for failure in failures]
            assert (names[event.stream], at_fault(change, event)) in places, (change, failures)
    store_events(home, events)
    assert small.verify(checkpoint=checkpoint).ok


def test_each_change_to_a_store_is_caught_with_the_chain_made_anew(home, small):
    checkpoint, events = small.checkpoint(), stored_events(home)
    for change, _, changed in changes(events):
        store_events(home, rechain(changed))
        report = small.verify(checkpoint=checkpoint)
        if change != f"append at user/message {events[-1].version}":
            assert not report.ok, change
        else:  # This is only another message, which came after the checkpoint.
            assert "1 later events are in no checkpoint yet." in report.notes


def test_events_of_different_sessions_cannot_change_places(home, small):
    checkpoint, events = small.checkpoint(), stored_events(home)
    store_events(home, [*events[:-2], events[-1], events[-2]])
    [failure] = small.verify(checkpoint=checkpoint).failures
    assert (failure.check, failure.session, failure.event) == (
        "checkpoint",
        "s",
        events[-1].version,
    )


def test_each_change_to_a_stored_object_is_caught_and_located(small):
    paths = [small.objects.path(found.id) for found in small.objects.stored()]
    contents = [path.read_bytes() for path in paths]
    assert len(paths) == 2
    for path, data, others in zip(paths, contents, contents[::-1], strict=True):
        flipped = [data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :] for n in range(len(data))]
        for changed in [*flipped, data[:-1], data * 2, others, None, data]:
            path.unlink(missing_ok=True)
            if changed is not None:
                path.write_bytes(changed)
            named = [
                (f.check, f.event) for f in small.verify("s").failures if path.name in f.detail
            ]
            assert named[:1] == ([] if changed == data else [("object", 3)])


def test_each_change_to_a_bundle_is_caught_and_located(bundle):
    for change, event, changed in changes(Forgery(bundle).events):
        forgery = Forgery(bundle)
        forgery.events = changed
        forgery.manifest["expanded"] *= 2
        failures = refused_by_both(forgery.write()) + refused_by_both(forgery.relist().write())
        # A fork that does not begin with its start looks as if the event before were missing.
        version = at_fault(change, event) - (change == "swap at session/started 7")
        assert ("f", version) in [(f.session, f.event) for f in failures], change


def test_no_change_to_a_bundle_passes_however_much_is_made_anew(small, bundle):
    key = small.checkpoint().key
    for _, _, changed in changes(Forgery(bundle).events):
        forgery = Forgery(bundle)
        forgery.events = rechain(changed)
        refused_by_both(forgery.relist().write())
        refused_by_both(forgery.sign())
        refused_by_both(forgery.reprove().sign(), key)


def test_a_bundle_signed_anew_passes_only_with_no_pin_and_the_report_says_so(small, bundle):
    forgery = Forgery(bundle)
    forgery.events.pop()
    report = verify_bundle(path := forgery.reprove().sign())
    assert (report.ok, report.signature.established) == (True, False)
    assert "signer is not established" in report.notes[0]
    kept = small.checkpoint()
    assert "not by the pinned key" in verify_bundle(path, key=kept.key).failures[0].detail
    assert "the given checkpoint by" in verify_bundle(path, checkpoint=kept).failures[0].detail
    assert verify_bundle(bundle, key=kept.key, checkpoint=kept).signature.established


def test_not_even_its_signer_can_blank_a_part_with_no_erasure(bundle):
    for change, event, changed in changes(Forgery(bundle).events):
        if change.startswith("blank"):
            forgery = Forgery(bundle)
            forgery.events = changed
            failure = refused_by_both(forgery.reprove().sign())[0]
            assert (failure.check, failure.event) == ("payload", event.version), change


def test_each_change_to_a_bundles_files_is_caught_even_if_signed(bundle):
    files = Forgery(bundle).reprove().files
    objects = [name for name in files if name.startswith("objects/")]
    variants = [{**files, f"objects/{'0' * 64}": b""}]
    for name in ["checkpoint", "proof", *objects]:
        variants += [files | {name: data} for data in (files[name][:-1], files[name] * 2, b"")]
        variants.append({key: data for key, data in files.items() if key != name})
    variants += [files | {a: files[b], b: files[a]} for a, b in combinations(objects, 2)]
    for variant in variants:
        forgery = Forgery(bundle).reprove()
        forgery.files = dict(variant)
        refused_by_both(forgery.sign())


def test_no_byte_of_a_bundle_goes_unchecked(bundle):
    data = bundle.read_bytes()
    for at in range(0, len(data), 13):
        bundle.write_bytes(data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :])
        assert not verify_bundle(bundle).ok, at

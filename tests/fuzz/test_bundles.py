"""A spoilt bundle is refused by a typed error and adds nothing, or else it makes a sound store."""

import json
import shutil

import httpx2
import msgpack
import pytest

from tests.fuzz.mutations import mutated, mutated_bytes, mutated_json
from tests.replay.forgery import PARENT, Forgery, content, plain
from tests.samples import picture, sql
from turnlog import AssistantMessage, Store, ToolCall, ToolResult, errors, verify_bundle
from turnlog.integrations.http import RecordingTransport

REFUSALS = (errors.DamageError, errors.NewerFormatError)


@pytest.fixture
def bundle(store, session, tmp_path):
    """A fork with files, a tool call, an inbox, an erasure, and another program's request."""
    session.say("Look.", [store.attach(picture()), session.stage(b"some words", "a.txt")])
    session.log_request()
    session.append(AssistantMessage.of(ToolCall("c", "f")), ToolResult.of("c", "done"))
    regretted = store.fork("s", "f").say("Something regretted.")
    store.erase("f", messages=[regretted])
    store.session("f").log_request()
    store.session("f").inbox.submit("Later.")
    answer = httpx2.MockTransport(lambda _: httpx2.Response(200, json={"choices": []}))
    with httpx2.Client(transport=RecordingTransport(store, "f", answer)) as client:
        client.post("http://model.invalid/v1/messages", json={"messages": [{"role": "user"}]})
    store.export("f", path := tmp_path / "bundle")
    return path


def raw_bytes(rng, bundle):
    (path := bundle.with_name("spoilt")).write_bytes(mutated_bytes(rng, bundle.read_bytes()))
    return path


def listing(rng, bundle):
    forgery = Forgery(bundle).reprove()
    match rng.randrange(4):
        case 0:
            forgery.manifest["spans"] = mutated(rng, forgery.manifest["spans"])
        case 1:
            proof = msgpack.unpackb(forgery.files["proof"])
            forgery.files["proof"] = msgpack.packb(mutated(rng, proof))
        case 2:
            name = rng.choice(["proof", "checkpoint"])
            forgery.files[name] = mutated_bytes(rng, forgery.files[name])
        case _:
            forgery.sign()
            forgery.manifest = mutated(rng, forgery.manifest)
            return forgery.write()
    return forgery.sign()


def signed_event(rng, bundle):
    forgery = Forgery(bundle)
    event = rng.choice(forgery.events)
    at = rng.randrange(len(event.parts))
    match rng.randrange(5):
        case 0:
            fields = mutated(rng, event.header[:PARENT])
            if isinstance(fields, list) and len(fields) == PARENT:
                event.header[:PARENT] = fields
        case 1:
            event.type = rng.choice(forgery.events).type
        case 2 if event.parts[at][0]:
            event.parts[at] = plain(mutated_bytes(rng, content(event.parts[at])))
        case _ if event.parts[0][0]:
            event.parts[0] = plain(mutated_json(rng, json.loads(content(event.parts[0]))).encode())
    return forgery.reprove().sign()


@pytest.mark.parametrize("spoil", [raw_bytes, listing, signed_event])
def test_a_spoilt_bundle_is_refused_whole_or_harmless(fuzz, bundle, tmp_path, spoil):
    def attempt(rng):
        path = spoil(rng, bundle)
        try:
            ok = verify_bundle(path).ok
        except REFUSALS:
            ok = False
        if not ok:
            with pytest.raises(REFUSALS):
                untouched.import_bundle(path)
            return "refused"
        with Store(home := tmp_path / "importer") as store:
            name = store.import_bundle(path).session
            assert store.verify().failures == []
            assert store.erase(name).done
        shutil.rmtree(home)
        return "imported"

    with Store(tmp_path / "untouched") as untouched:
        assert verify_bundle(Forgery(bundle).reprove().sign()).ok
        assert "refused" in fuzz(100, attempt)
        assert len(sql(untouched.home, "SELECT * FROM events")) == 1
        assert list(untouched.objects.stored()) == []

"""Each is refused by cause, and leaves the home as it was."""

import gzip
import random
import tarfile

import pytest
import zstandard

from tests.replay.forgery import EPOCH, KEY, PARENT, TIME, Forgery, plain
from tests.samples import sql
from turnlog import Store, errors, verify_bundle

ABSENT = f"sha256:{'0' * 64}"


@pytest.fixture
def refused(other):
    def refused(path, cause, error=errors.DamageError, name=None):
        with pytest.raises(error, match=cause):
            other.import_bundle(path, name)
        assert len(sql(other.home, "SELECT * FROM events")) == 1
        assert not [path for path in other.home.glob("attachments/**/*") if path.is_file()]

    return refused


def test_one_that_is_cut_anywhere(bundle, refused):
    data = bundle.read_bytes()
    for size in [*range(0, len(data), 97), len(data) - 1024, len(data) - 1]:
        bundle.write_bytes(data[:size])
        refused(bundle, "truncated" if size >= 512 else "not a bundle")


def test_what_is_no_bundle(bundle, refused, tmp_path):
    data = bundle.read_bytes()
    bundle.write_bytes(data + b"\0")
    refused(bundle, "stray bytes")
    bundle.write_bytes(gzip.compress(data))
    refused(bundle, "not a bundle")
    for path in (tmp_path, tmp_path / "nothing"):
        refused(path, "cannot read", errors.InvalidArgumentError)


@pytest.mark.parametrize("path", ["../out", "/tmp/out", "objects/../../out", "..\\out"])
def test_a_path_that_leaves_its_folder(bundle, refused, path):
    forgery = Forgery(bundle).reprove()
    forgery.files[path] = b"text"
    refused(forgery.sign(), "leaves the bundle's folder")


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.XHDTYPE])
def test_a_link(bundle, refused, kind):
    link = tarfile.TarInfo(f"objects/{'0' * 64}")
    link.type, link.linkname = kind, "../out"
    bundle.write_bytes(bundle.read_bytes()[:-1024] + link.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    refused(bundle, "not a plain file")


def test_one_that_expands_past_its_stated_size_or_any_sane_one(bundle, refused):
    forgery = Forgery(bundle).reprove()
    packer = zstandard.ZstdCompressor().compressobj(size=2**28)
    frame = b"".join(packer.compress(bytes(2**20)) for _ in range(256)) + packer.flush()
    bomb = b"\2" + bytes(16) + frame
    forgery.events[-1].parts += [bomb] * 5
    refused(forgery.sign(), "more than any event may")
    forgery.manifest["expanded"] = 10**6
    refused(forgery.sign(), "expands past the bundle's stated size of 1,000,000 bytes")


def test_one_from_a_newer_release_whatever_else_it_has(bundle, refused):
    forgery = Forgery(bundle)
    forgery.manifest = {"format": 2, "release": "9.0"}
    forgery.files["novelty"] = b""
    refused(forgery.write(), r"format 2, written by turnlog 9\.0", errors.NewerFormatError)


@pytest.mark.parametrize(
    ("index", "change", "cause"),
    [
        (1, {"stream": "store"}, "manifest is unreadable"),
        (1, {"stream": "../f"}, "manifest is unreadable"),
        (1, {"name": ""}, "manifest is unreadable"),
        (1, {"name": "other"}, "name each session once"),
        (0, {"name": "f"}, "name each session once"),
        (0, {"name": "é" * 200}, "1 to 256 bytes"),
        (0, {"first": 0}, "manifest is unreadable"),
        (1, {"last": 2**63 - 1}, "missing or cut short"),
        (1, {"last": 1}, "has been added"),
    ],
)
def test_a_signed_manifest_that_is_odd(bundle, refused, index, change, cause):
    forgery = Forgery(bundle).reprove()
    forgery.manifest["spans"][index] |= change
    refused(forgery.sign(), cause)


def test_a_signed_manifest_with_no_session_or_an_unknown_format(bundle, refused):
    forgery = Forgery(bundle).reprove()
    forgery.manifest["format"] = 0
    refused(forgery.sign(), "manifest is unreadable")
    forgery.manifest["format"], forgery.events = 1, []
    refused(forgery.relist().sign(), "name each session once")


def test_a_checkpoint_that_is_not_in_its_exact_form(bundle, refused):
    forgery = Forgery(bundle).reprove()
    forgery.files["checkpoint"] = b"\xef\xbb\xbf" + forgery.files["checkpoint"]
    refused(forgery.sign(), "exact form")


def stand_in(payload):
    loss = {"parts": [], "stand_ins": [[3, "user/message"]]}
    return lambda f: f.add("audit/erased", loss, plain(payload), affects_request=True)


def header(index, value):
    return lambda f: f.events[-1].header.__setitem__(index, value)


def fields(event_type, **values):
    return lambda f: setattr(event := f.first(event_type), "payload", event.payload | values)


def start_late(forgery):
    del forgery.events[:6], forgery.events[1:]
    forgery.events[0].header[PARENT] = None
    forgery.files = dict(list(forgery.files.items())[:5])


@pytest.mark.parametrize(
    ("forge", "cause"),
    [
        (header(TIME, 2**62), "time"),
        (header(TIME, -(2**62)), "time"),
        (header(EPOCH, 2**64 - 1), "epoch"),
        (lambda f: header(KEY, f.events[-2].header[KEY])(f), "idempotency key"),
        (lambda f: f.add("session/claimed", {"name": "x", "stream": "y"}), "rules"),
        (lambda f: f.add("session/started", {"name": "x"}), "starts at its first"),
        (lambda f: f.add("audit/erased", {"whole": True}), "erasure"),
        (lambda f: f.add("later/type", {"sources": [ABSENT]}), "is missing"),
        (lambda f: f.add("later/type", {"sources": ["../../x"]}), "payload"),
        (lambda f: f.add("user/message", []), "payload"),
        (stand_in(b"not JSON"), "cannot be read"),
        (stand_in(b'{"blocks":[],"sources":["%b"]}' % ABSENT.encode()), "is missing"),
        (fields("request/sent", recipe=[[0, 2**62]]), "there is no piece"),
        (fields("session/started", child_of="x" * 600), "stream"),
        (start_late, "first"),
        (lambda f: f.events.sort(key=lambda e: e.version < 7), "before the one"),
    ],
)
def test_signed_events_that_no_store_would_write(bundle, refused, forge, cause):
    forgery = Forgery(bundle)
    forge(forgery)
    refused(forgery.reprove().sign(), cause)


def test_a_payload_nested_without_end(bundle, refused):
    forgery = Forgery(bundle)
    forgery.add("later/type", {})
    forgery.events[-1].parts = [plain(b'{"a":' + b"[" * 10**6)]
    refused(forgery.reprove().sign(), "event 10: payload check failed: it is not a JSON object")


def test_names_that_would_become_one(bundle, refused):
    forgery = Forgery(bundle).reprove()
    forgery.manifest["spans"][0]["name"] = "f.1"
    forgery.manifest["spans"][1]["name"] = "f"
    twin = Forgery(bundle).events[0]
    twin.stream = "twin"
    forgery.events.append(twin)
    forgery.reprove().manifest["spans"][2]["name"] = ".1"
    refused(forgery.sign(), "another session 'g.1'", errors.ImportRefusedError, "g")


def test_a_session_that_claims_another_as_its_subagent_does_not_export_it(bundle, other, tmp_path):
    other.session("private").say("not theirs")
    forgery = Forgery(bundle)
    for stream in (other.stream("private"), forgery.events[-1].stream):
        forgery.add("child/started", {"name": "x", "stream": stream})
    other.import_bundle(forgery.reprove().sign())
    assert other.export("f", tmp_path / "again").sessions == ["f"]


def test_odd_values_in_signed_events_are_refused_or_harmless(small, tmp_path):
    fork, rng = small.session("f"), random.Random(0)
    fork.say("And this?", [fork.stage(b"some text", "a.txt")])
    fork.log_request()
    fork.context.log_summary_request(cut := fork.context.cut(0, force=True), 10_000, "test")
    fork.context.compact(cut, 10_000, "test")
    fork.withdraw(["a.txt"])
    fork.log_request()
    small.export("f", bundle := tmp_path / "bundle")

    def spoilt(value):
        if value and isinstance(value, dict | list):
            key = rng.choice([*value] if isinstance(value, dict) else range(len(value)))
            value[key] = spoilt(value[key])
            return value
        odd = (
            [0, 1, 4, 99, 2**63 - 1] if isinstance(value, int) else ["", "x", "../x", "\0", ABSENT]
        )
        return rng.choice(odd)

    passed = 0
    for _ in range(300):
        forgery = Forgery(bundle)
        event = rng.choice(forgery.events)
        event.payload = spoilt(event.payload)
        if verify_bundle(path := forgery.reprove().sign()).ok and (passed := passed + 1) % 4 == 0:
            with Store(tmp_path / f"home {passed}") as store:
                store.import_bundle(path)
                assert store.verify().failures == []
                assert [info.name for info in store.sessions()] == ["f"]
                assert store.gc().objects == 0
                assert store.erase("f").done
    assert 20 < passed < 280

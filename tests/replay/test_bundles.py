"""Export and import, with sound bundles."""

import random
from contextlib import suppress
from datetime import timedelta

import pytest

from tests import independent_verifier
from tests.crashes import killed_after
from tests.formats import Say, use
from tests.replay.forgery import Forgery, content
from tests.samples import ODD_TEXT, picture, sql, traces
from turnlog import Agent, AssistantMessage, Store, errors, read, subagent, verify_bundle


def bodies(store, name):
    def body(number):
        try:
            return store.request(name, number).body
        except errors.ErasedError:
            return None

    return [*map(body, range(1, store.session(name, create=False).requests + 1))]


def everything_in(path):
    forgery = Forgery(path)
    parts = [content(part) for event in forgery.events for part in event.parts if part[0]]
    return b"".join([path.read_bytes(), *parts])


def names(store):
    return [info.name for info in store.sessions()]


def events(store):
    return sql(store.home, "SELECT * FROM events")


@pytest.fixture
def export(store, tmp_path):
    """Gives a new bundle, which both verifiers have accepted."""

    def export(name, source=store):
        made = source.export(name, path := tmp_path / f"{len([*tmp_path.iterdir()])}.turnlog")
        assert verify_bundle(path, key=made.key).failures == []
        expected = {session: bodies(source, session) for session in made.sessions}
        assert independent_verifier.verify_bundle(path, made.key) == expected
        return path

    return export


def test_a_session_travels_with_its_subagents_and_files_and_goes_on(
    store, session, other, provider, model, export
):
    provider.script = [
        use("subagent", task="one"),
        Say("1"),
        use("subagent", task="2", inherit=True),
    ]
    agent = Agent(model, tools=[read, subagent])
    agent.run_sync(session, "Go.", [store.attach(picture()), store.attach(b"words", "a.txt")])
    other.import_bundle(export("s"))
    assert names(other) == ["s", "s.1", "s.2"]
    assert {body for name in names(other) for body in bodies(other, name)} == {*provider.bodies}

    store.erase("s", files=["a.txt"])
    store.erase("s.1")
    assert b"words" not in everything_in(export("s"))
    export("s.2")
    agent.run_sync(other.session("s"), "And on.")
    export("s", other)
    assert "its proof still holds" in " ".join(other.verify().notes)
    assert other.verify().ok


def test_a_bundle_has_nothing_of_other_sessions(store, session, export):
    session.say("inherited", [store.attach(b"inherited file", "a.txt")])
    fork = store.fork("s", "f")
    for name in (store.fork("s", "secret sibling").name, "secret stranger", "s"):
        store.session(name).say("secret", [store.attach(b"secret file", "secret.txt")])
    store.fork("f", "secret heir").say("secret")
    store.hold("f", reason="secret")
    fork.log_request()
    held = everything_in(export("f"))
    assert b"inherited file" in held
    assert b"secret" not in held
    assert store.stream("secret sibling").encode() not in held


def test_an_import_can_be_repeated_and_a_later_one_adds_what_is_new(small, other, export):
    first = export("s")
    assert (other.import_bundle(first).events, other.import_bundle(first).events) == (7, 0)
    small.session("s").say("Later.", [small.attach(b"new", "new.txt")])
    done = other.import_bundle(export("s"))
    assert (done.events, done.objects) == (1, 1)
    for store in (other, small):
        before = events(store)
        assert store.import_bundle(first).events == 0
        assert events(store) == before
    assert other.verify().ok


def test_an_import_that_does_not_agree_with_the_store_changes_nothing(small, other, export):
    def refused(path, cause):
        before = events(other), [*other.objects.stored()]
        with pytest.raises(errors.ImportRefusedError, match=cause):
            other.import_bundle(path)
        assert (events(other), [*other.objects.stored()]) == before

    other.session("s")
    refused(first := export("s"), "has another session 's'")
    assert other.import_bundle(first, "theirs").session == "theirs"
    other.session("theirs").say("Here.")
    small.session("s").say("There.", [small.attach(b"new", "new.txt")])
    refused(export("s"), "diverges from this store at event 8")
    other.erase("theirs", messages=[3])
    refused(fork := export("f"), "have not erased the same parts")
    other.erase("theirs")
    refused(first, "was erased from this store")
    refused(fork, "was erased from this store")


def test_a_later_subagent_takes_the_name_that_its_parent_was_given(
    session, other, provider, model, export
):
    other.import_bundle(export("s"), "mine")
    provider.script = [use("subagent", task="one")]
    Agent(model, tools=[subagent]).run_sync(session, "Go.")
    other.import_bundle(export("s"))
    assert names(other) == ["mine", "mine.1"]


def test_an_ancestor_has_no_name_until_its_own_bundle_comes(small, other, export):
    other.import_bundle(export("f"))
    assert names(other) == ["f"]
    for name in ("s", small.stream("s")):
        with pytest.raises(errors.SessionNotFoundError):
            other.session(name, create=False)
    assert other.gc(min_age=timedelta()).objects == 0
    assert other.import_bundle(export("s")).events == 1
    assert bodies(other, "s") == bodies(small, "s")
    assert other.verify().ok


def test_an_ancestor_goes_with_its_last_heir(small, other, export):
    other.import_bundle(export("f"))
    other.import_bundle(export(small.fork("s", "g", at=2).name))
    assert "until its ancestor's other forks go" in other.erase("f").kept[0]
    assert other.erase("g").kept == []
    assert traces(other.home, b"Look at these.", picture()) == []
    assert other.verify().ok


@pytest.mark.parametrize("order", [1, -1])
def test_a_forks_erasure_does_not_come_to_look_like_damage_to_its_parent(
    store, session, other, export, order
):
    early = export("s")
    version = session.say("to be erased")
    store.fork("s", "f")
    store.erase("s", messages=[version])
    first, second = [early, export("f")][::order]
    other.import_bundle(first)
    with pytest.raises(errors.ImportRefusedError, match="not erased the same parts"):
        other.import_bundle(second)
    other.import_bundle(export("s") if order < 0 else first)
    assert other.verify().ok


@pytest.mark.parametrize("seed", range(6))
def test_bundles_from_any_time_in_any_order_leave_a_sound_store(
    store, session, other, export, seed
):
    rng, bundles = random.Random(seed), []
    for step in range(30):
        session = store.session(rng.choice(names(store)))
        said = [e.version for e in session.transcript() if e.type == "user/message"]
        match rng.choice(["say", "say", "fork", "export", "export", "erase", "erase file"]):
            case "say":
                session.recover()
                files = [store.attach(f"{step}{n}".encode(), f"{step}{n}.txt") for n in "ab"]
                session.say(f"the words of step {step}", files[: rng.randrange(3)])
                session.log_request()
                session.append(AssistantMessage.of("a reply"))
            case "fork":
                store.fork(session.name, f"f{step}", at=rng.randint(2, session.version))
            case "export":
                bundles.append(export(session.name))
            case "erase" if said:
                store.erase(session.name, messages=[rng.choice(said)])
            case "erase file" if files := session.files():
                store.erase(session.name, files=[rng.choice([*files.values()]).name])
    for path in [*rng.sample(bundles, len(bundles)), *map(export, names(store))]:
        with suppress(errors.ImportRefusedError):
            other.import_bundle(path)
        assert other.verify().failures == []
    kept = store.checkpoint().text.encode()
    assert independent_verifier.verify_home(store.home, kept) == {
        name: bodies(store, name) for name in names(store)
    }
    for name in names(other):
        export(name, other)


def test_a_bundle_that_changes_after_its_check_adds_no_event(bundle, other):
    def change(doing, *_):
        if doing == "Copying files":
            bundle.write_bytes(bundle.read_bytes().replace(b"warmer", b"colder"))

    with pytest.raises(errors.DamageError, match="events does not match its digest"):
        other.import_bundle(bundle, progress=change)
    assert len(events(other)) == 1


@pytest.mark.parametrize(
    "step", ["attachments.objects:Objects.publish", "sessions.recorder:Rewrite.insert"]
)
def test_an_import_that_is_killed_adds_nothing_and_can_be_done_again(small, bundle, tmp_path, step):
    killed_after(step, "Store(args[0]).import_bundle(args[1])", tmp_path / "new", bundle)
    with Store(tmp_path / "new") as store:
        assert len(events(store)) == 1
        assert store.import_bundle(bundle).events == 9
        assert store.verify().ok
        assert bodies(store, "f") == bodies(small, "f")


def test_odd_text_travels_in_messages_keys_and_names(store, other, tmp_path):
    store.session(ODD_TEXT).say(ODD_TEXT, key=ODD_TEXT)
    store.export(ODD_TEXT, tmp_path / "bundle")
    assert other.import_bundle(tmp_path / "bundle").session == ODD_TEXT
    session = other.session(ODD_TEXT, create=False)
    assert session.say(ODD_TEXT, key=ODD_TEXT) == 2
    assert [message.text for message in session.view()] == [ODD_TEXT]

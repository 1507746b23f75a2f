import base64
import json

import pytest

from tests.formats import Say, refusal
from tests.samples import logged, pdf, picture
from turnlog import Agent, Model, errors, read
from turnlog.sessions.events import Withdrawn
from turnlog.sessions.readings import Bar

COLOURS = ["red", "green", "blue"]


def carries(request, data):
    return base64.b64encode(data).decode() in json.dumps(request)


def readers(session):
    return {reading.name: reading.reader for reading in session.readings()}


@pytest.fixture
def images(store):
    return [store.attach(picture(color=colour), colour) for colour in COLOURS]


@pytest.mark.parametrize("bad", [["red"], ["blue"], ["red", "green"], COLOURS])
def test_only_the_refused_images_are_left_out(store, session, provider, model, images, bad):
    def strict(request):
        if any(carries(request, picture(color=colour)) for colour in bad):
            return refusal("Could not process image")
        return Say("ok", thinking="hmm")

    provider.otherwise, heard = strict, []
    agent = Agent(model, tools=[])
    agent.run_sync(session, "before")
    assert agent.run_sync(session, "look", images, heard.append).text == "ok"
    assert readers(session) == {c: "unavailable" if c in bad else "provider" for c in COLOURS}
    assert b"the provider refused it" in provider.bodies[-1]
    assert "context/withdrawn" in [getattr(event, "type", "") for event in heard]
    attempts = len(provider.bodies)
    agent.run_sync(store.session("s"), "again", images[:1] if "red" in bad else [])
    assert len(provider.bodies) == attempts + 1
    assert store.verify().ok


def test_a_refusal_that_points_at_a_file_costs_one_attempt(session, provider, images):
    provider.script = [refusal("Invalid image", param="messages[0].content[2].image_url")]
    Agent(Model("m", provider.url), tools=[]).run_sync(session, "look", images)
    assert (list(readers(session).values()), session.requests) == (
        ["unavailable", "provider", "provider"],
        2,
    )


def test_a_refused_pdf_moves_to_its_next_reader_until_the_model_changes(
    store, session, provider, model
):
    paper = pdf("the words")
    provider.otherwise = lambda r: (
        refusal("PDF input is not supported", 500)
        if carries(r, paper) and r["model"] == "m"
        else Say("ok")
    )
    Agent(model, tools=[]).run_sync(
        session, "read", [store.attach(paper, "a.pdf"), store.attach(picture(), "b")]
    )
    assert (readers(session), session.requests) == ({"a.pdf": "text", "b": "provider"}, 5)
    assert b"the words" in provider.bodies[-1]
    model.name = "better"
    Agent(model, tools=[]).run_sync(session, "again")
    assert readers(session)["a.pdf"] == "provider"


@pytest.mark.parametrize(
    "replies",
    [
        [refusal("invalid key for the image API", 401)],
        [refusal("the image service is down", 500)] * 4,
        [refusal("Invalid image")] + [refusal("overloaded", 529)] * 4,
        [refusal("Invalid image option")] * 7,
        [refusal("unknown model")],
    ],
    ids=["a bad key", "an outage", "an outage in the middle", "not the files", "something else"],
)
def test_files_are_not_blamed_for_other_faults(session, provider, images, replies):
    provider.script = [*replies, refusal("Invalid image option")]
    agent = Agent(Model("m", provider.url), tools=[])
    with pytest.raises(errors.ProviderError):
        agent.run_sync(session, "look", images)
    provider.script = []
    agent.run_sync(session, "again")
    assert set(readers(session).values()) == {"provider"}


def test_when_attachments_add_up_to_a_413_older_ones_become_handles(
    store, session, provider, model
):
    provider.otherwise = lambda r: (
        (413, "too large") if len(json.dumps(r)) > 50_000 else Say("ok", thinking="hmm")
    )
    for number in range(4):
        Agent(model, tools=[read]).run_sync(
            session, "more", [store.attach(pdf(str(number), padding=10_000), str(number))]
        )
    assert list(readers(session).values()) == ["handle", "handle", "provider", "provider"]
    assert (session.requests, logged(session, "compaction/started")) == (5, [])
    assert store.diff("s", 4, 5).cause.type == "context/withdrawn"


def test_a_413_costs_no_summary_even_where_the_talk_outweighs_the_files(store, session, provider):
    agent = Agent(Model("m", provider.url), tools=[read])
    for _ in range(5):
        agent.run_sync(session, "words " * 2000)
    provider.script = [(413, "too large")]
    agent.run_sync(session, "more", [store.attach(pdf("x"), name) for name in "ab"])
    assert set(readers(session).values()) == {"handle"}
    assert logged(session, "compaction/started") == []


def test_reasoning_that_the_provider_disowns_is_dropped(session, provider, model):
    provider.script = [
        Say("one", thinking="secret thoughts"),
        refusal("bound to a different conversation"),
    ]
    for prompt in ("go", "again"):
        Agent(model, tools=[]).run_sync(session, prompt)
    assert b"secret thoughts" not in provider.bodies[-1]
    assert b"encrypted" not in provider.bodies[-1]
    assert logged(session, "context/withdrawn")[0].reasoning


def test_a_server_that_needs_roles_to_alternate_is_not_stuck_after_a_failed_turn(session, provider):
    def strict(request):
        roles = "".join(message["role"][0] for message in request["messages"])
        return refusal("Conversation roles must alternate", 500) if "uu" in roles else Say("ok")

    provider.script, provider.otherwise = [refusal("bad key", 401)], strict
    agent = Agent(Model("m", provider.url), tools=[])
    with pytest.raises(errors.ProviderError):
        agent.run_sync(session, "one")
    assert agent.run_sync(session, "two").text == "ok"


def test_withdrawing_by_hand(store, session, provider, model):
    provider.otherwise = Say("a rude reply", thinking="hmm")
    agent = Agent(model, tools=[read])
    agent.run_sync(session, "a rude question", [store.attach(b"private words", "a.txt")])
    agent.run_sync(session, "and this", [store.attach(picture(), "b.png")])
    versions = [e.version for e in session.transcript() if e.type.endswith("/message")][:2]
    for wrong in ({"files": ["absent"]}, {"messages": [1]}, {"messages": [999]}, {}):
        with pytest.raises(errors.InvalidArgumentError):
            session.withdraw(**wrong)
    session.withdraw(["b.png"], versions)
    agent.run_sync(session, "go on")

    body = provider.bodies[-1]
    assert [
        body.count(text) for text in (b"private", b"rude question", b"rude reply", b"base64")
    ] == [0, 0, 1, 0]
    assert session.files() == {}
    assert b"private words" in store.request("s", 1).body
    assert store.verify().ok


@pytest.mark.parametrize(
    "words",
    [
        "Your input image may contain content that is not allowed",
        "m is not a multimodal model",
        "At most 0 image(s) may be provided",
        "nope",
    ],
)
def test_a_refusal_in_any_words_does_not_poison_the_session(session, provider, images, words):
    provider.otherwise = lambda r: refusal(words) if "base64" in json.dumps(r) else Say("ok")
    assert Agent(Model("m", provider.url), tools=[]).run_sync(session, "look", images).text == "ok"


def test_a_passing_500_is_retried_whatever_it_says(session, provider, images):
    provider.script = [refusal("Could not process image. See our documentation.", 500)]
    Agent(Model("m", provider.url), tools=[]).run_sync(session, "look", images)
    assert logged(session, "context/withdrawn") == []


def test_a_guess_that_a_crash_left_is_undone(session, provider, images):
    session.say("look", images)
    session.append(Withdrawn("a guess", (Bar(images[0].attachment_id, "refused"),)))
    Agent(Model("m", provider.url), tools=[]).resume_sync(session)
    assert set(readers(session).values()) == {"provider"}

import pytest

from tests.samples import picture
from turnlog import AssistantMessage, Store


@pytest.fixture
def small(store, session):
    """Session `s` has two images and a request, and `f` is a fork of it with another."""
    session.say("Look at these.", [store.attach(picture(color=c)) for c in ("red", "blue")])
    session.log_request()
    session.append(AssistantMessage.of("Two squares of colour."))
    fork = store.fork("s", "f")
    fork.say("Which is the warmer?", key="once")
    fork.log_request()
    session.say("Thank you.")
    return store


@pytest.fixture
def bundle(small, tmp_path):
    small.export("f", path := tmp_path / "f.turnlog")
    return path


@pytest.fixture
def other(tmp_path):
    with Store(tmp_path / "other") as store:
        yield store

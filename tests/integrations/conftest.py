import os

import pytest

from tests.formats import Say
from tests.integrations.server import Server


@pytest.fixture(autouse=True)
def _no_way_out(monkeypatch):
    """No proxy of the developer's is used, and the Agents SDK sends no traces."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")


@pytest.fixture
def server():
    with Server() as server:
        server.otherwise = Say("Hello, wörld")
        yield server
    assert server.faults == []

"""A tool round trip against a real server. See "Tests" in the README for how to run it."""

import os

import pytest

from turnlog import Agent, Model

URL = os.environ.get("TURNLOG_TEST_LLAMA_URL")


@pytest.mark.skipif(not URL, reason="TURNLOG_TEST_LLAMA_URL does not name a llama.cpp server")
@pytest.mark.parametrize("provider", ["openai-chat", "openai-responses", "anthropic"])
def test_a_tool_round_trip_keeps_the_servers_cache(store, provider):
    asked = []

    def get_weather(city: str) -> str:
        """The weather in a city."""
        asked.append(city)
        return "sunny"

    url = URL.removesuffix("/v1") if provider == "anthropic" else URL
    longest = "max_output_tokens" if provider == "openai-responses" else "max_tokens"
    model = Model("smol", url, provider=provider, options={"temperature": 0, longest: 60})
    for city in ("Paris", "Berlin"):
        reply = Agent(model, tools=[get_weather]).run_sync(
            store.session("s"), f"Weather in {city}?"
        )
        assert "sunny" in reply.text
        assert reply.usage.cached > 0.8 * reply.usage.input
    assert asked == ["Paris", "Berlin"]
    assert store.verify().ok

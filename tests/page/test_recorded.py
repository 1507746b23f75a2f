import base64

import httpx2
import openai
from playwright.sync_api import expect

from tests.formats import Say, use
from tests.samples import picture
from turnlog.integrations.http import RecordingTransport


def record_a_tool_turn(store, provider):
    provider.script = [use("weather", city="Oslo"), Say("It is **cold**.")]
    http = httpx2.Client(transport=RecordingTransport(store, "s"))
    image = {"url": f"data:image/png;base64,{base64.b64encode(picture()).decode()}"}
    asked = [{"type": "text", "text": "A coat?"}, {"type": "image_url", "image_url": image}]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": asked}]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {}}}]
    call = {"id": "", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    with openai.OpenAI(base_url=provider.url, api_key="none", http_client=http) as client:
        for _ in range(2):
            options = {"stream": True, "stream_options": {"include_usage": True}, "tools": tools}
            for chunk in client.chat.completions.create(model="m", messages=messages, **options):
                for begun in chunk.choices[0].delta.tool_calls or () if chunk.choices else ():
                    call["id"] = call["id"] or begun.id
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": "-5 degrees"})


def test_another_programs_calls_read_as_a_conversation(store, provider, cli, visit):
    record_a_tool_turn(store, provider)
    shown = cli("show", "s").out
    for words in (
        "system: Be brief.",
        "tools: weather",
        "image/png",
        "Oslo",
        "-5 degrees",
        "tokens",
    ):
        assert shown.count(words) == (2 if words == "tokens" else 1), shown

    tab = visit()
    expect(tab.find(".bubble")).to_have_text(["A coat?\n[image/png]"])
    expect(tab.find(".call strong")).to_have_text(["Model", "System prompt", "Tools", "weather"])
    expect(tab.find(".assistant strong")).to_have_text("cold")
    tab.find(".call").last.click()
    expect(tab.find(".call").last).to_contain_text("-5 degrees")
    tab.page.get_by_role("link", name="Trajectory").click()
    expect(tab.find(".turn")).to_have_count(1)
    tab.find("[data-type='request/recorded']").last.click()
    expect(tab.find(".diff .badge")).to_have_text("Extends it, so the cache holds")
    assert tab.find(".bytes pre").text_content().encode() == provider.bodies[1]

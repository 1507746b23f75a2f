"""A stand-in for a model, for demos and tests. It needs no key and no network."""

from collections.abc import Callable, Iterator

import httpx2

from turnlog.runtime.model import Model
from turnlog.sessions.blocks import ToolCall
from turnlog.sessions.events import AssistantMessage
from turnlog.sessions.payloads import to_json

Script = Callable[[bytes], str | ToolCall | AssistantMessage]
"""Takes the exact bytes of a request, and gives the reply."""


class ScriptedModel(Model):
    """Answers with `script`, through the same client and stream reader as a real server."""

    def __init__(self, script: Script, name: str = "scripted") -> None:
        def respond(request: httpx2.Request) -> httpx2.Response:
            reply = script(request.content)
            message = reply if isinstance(reply, AssistantMessage) else AssistantMessage.of(reply)
            stream = b"".join(b"data: %b\n\n" % data for data in _chunks(message))
            return httpx2.Response(
                200, content=stream, headers={"content-type": "text/event-stream"}
            )

        transport = httpx2.MockTransport(respond)
        super().__init__(
            name, "http://scripted.invalid/v1", api_key="", retries=0, transport=transport
        )


def _chunks(message: AssistantMessage) -> Iterator[bytes]:
    calls = [
        {
            "index": index,
            "id": call.id,
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for index, call in enumerate(message.calls)
    ]
    delta = {"content": message.text, "tool_calls": calls}
    finish = "tool_calls" if calls else "stop"
    yield to_json({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
    yield b"[DONE]"

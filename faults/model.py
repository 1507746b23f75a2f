"""The model that the commands talk to. A word such as @read in a message chooses its reply."""

import re
import time
from collections import deque

from tests.formats import Say, use
from tests.provider import Provider, chunk

_PATH = re.compile(r"attachments/v1/files/\w+/\w+/[\w.]+")


def provider() -> Provider:
    server = Provider()
    server.otherwise = _reply
    server.bodies, server.headers, server.paths = (deque(maxlen=1) for _ in range(3))
    return server


def _reply(request):
    asked = str(request["messages"][-1]["content"])
    paths = _PATH.findall(str(request["messages"]))
    word = re.search(r"@(\w+)", asked) if request["messages"][-1]["role"] == "user" else None
    match word[1] if word and request.get("tools") else None:
        case "read" if paths:
            return use("read", path=paths[-1])
        case "search":
            return use("search", query="row")
        case "code":
            return use("code", source="print(6 * 7)")
        case "slowly":
            return _slowly()
    return Say("ok")


def _slowly():
    for _ in range(1000):
        yield chunk(content="word ")
        time.sleep(0.02)
    yield chunk("stop")

"""`turnlog demo`: a whole turn with a scripted model, then the proof that it was recorded."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from hashlib import sha256
from itertools import count as counter
from itertools import takewhile
from pathlib import Path
from textwrap import indent

from turnlog.api import Store
from turnlog.cli.printer import Printer
from turnlog.cli.terminal import count, note, out
from turnlog.runtime.agent import Agent
from turnlog.runtime.read import read
from turnlog.runtime.scripted import ScriptedModel
from turnlog.sessions.blocks import ToolCall
from turnlog.sessions.events import AssistantMessage

_URLS = ("TURNLOG_DATABASE_URL", "TURNLOG_OBJECTS_URL")
_QUESTION = "Which month had the most rain?"
_FILE = b"January: 78 mm\nFebruary: 61 mm\nMarch: 112 mm\nApril: 47 mm\n"


def run_demo(home: Path | None) -> bool:
    """Returns whether every request came back exactly."""
    named = home or os.environ.get("TURNLOG_HOME")
    urls = [variable for variable in _URLS if os.environ.get(variable, "").strip()]
    if named and urls:  # With a log or files of its own, that home would no longer open.
        note(f"{urls[0]} is set, so the demo uses a temporary store instead of {named}.")
        named = None
    home = Path(named or tempfile.mkdtemp(prefix="turnlog-demo-"))
    sent: list[bytes] = []

    def script(body: bytes) -> str | ToolCall:
        sent.append(body)
        return _reply(json.loads(body)["messages"][-1])

    out("1. Run a turn. The model is scripted: a few lines of code, with no key and no network.\n")
    out(f"You: {_QUESTION} [attached: rainfall.txt]")
    with Store(home, database_url="", objects_url="") as store:
        taken = {info.name for info in store.sessions()}
        name = next(n for i in counter(1) if (n := f"demo-{i}" if i > 1 else "demo") not in taken)
        file = store.attach(_FILE, "rainfall.txt")
        agent = Agent(ScriptedModel(script), tools=[read], policy="handle")
        agent.run_sync(store.session(name), _QUESTION, [file], Printer())

    out("\n2. Reopen the store, rebuild each request, and compare it with what the model got.\n")
    with Store(home, database_url="", objects_url="") as store:
        exact = [store.request(name, n).body == body for n, body in enumerate(sent, 1)]
        verified = store.verify(name).ok
    for number, (body, same) in enumerate(zip(sent, exact, strict=True), 1):
        facts = f"{count(len(body), 'byte')}, SHA-256 {sha256(body).hexdigest()[:12]}"
        out(f"Request {number}: {facts}: {'identical' if same else 'DIFFERENT'}")
    out(f"Hash chain, attachment and recipes: {'verified' if verified else 'FAILED'}")

    command = "turnlog" if shutil.which("turnlog") else shlex.quote(sys.argv[0])
    out("\n3. Try next:\n")
    unset = "".join(f"{variable}= " for variable in urls)
    checks = f"show {name}", f"request {name} 2", f"diff {name} 1 2", "verify"
    for arguments in (*checks, "serve --demo"):
        out(f"{unset}{command} {arguments} --home {shlex.quote(str(home))}")
    out(f'{command} run "Summarise this" --attach FILE --model NAME --base-url URL')
    return all(exact) and verified


def _reply(last: dict[str, str]) -> str | ToolCall:
    """The script knows only what the request holds: first a path, then the file's text."""
    if last["role"] == "user":
        [path] = re.findall(r'read-only at "([^"]+)"', last["content"])
        return ToolCall("call_1", "read", json.dumps({"path": path}))
    month, rain = max(re.findall(r"(\w+): (\d+) mm", last["content"]), key=lambda row: int(row[1]))
    return f"Scripted model: {month} had the most rain, with {rain} mm."


def reading_script(body: bytes) -> str | AssistantMessage:
    """For `turnlog serve --demo`: read each new attachment, then say what came back."""
    messages = json.loads(body)["messages"]
    latest = list(takewhile(lambda message: message["role"] != "assistant", reversed(messages)))
    if results := [message["content"] for message in reversed(latest) if message["role"] == "tool"]:
        quoted = "\n\n".join(indent(text[:600].strip(), "> ", lambda _: True) for text in results)
        return f"**Scripted model.** This is how what I read begins:\n\n{quoted}"
    if paths := re.findall(r'read-only at \\"(.+?)\\"', json.dumps(latest, ensure_ascii=False)):
        calls = (
            ToolCall(f"call_{n}", "read", json.dumps({"path": p})) for n, p in enumerate(paths)
        )
        return AssistantMessage.of(*calls)
    return "**Scripted model.** Attach a document or a workbook, and I will read it."

"""Write the golden store of a new format: python -m tests.golden.make

A golden store is never changed once its format is released. Every later release must open it.
"""

import hashlib
import json
import shutil
from pathlib import Path

from msgspec import Raw

from tests.samples import ODD_TEXT, pdf, picture, workbook
from turnlog import (
    AssistantMessage,
    RequestFailed,
    Store,
    ToolCall,
    ToolResult,
    ToolSpec,
    ToolStarted,
    TurnEnded,
    Usage,
)
from turnlog.sessions.readings import Limits
from turnlog.sessions.recorder import FORMAT

folder = Path(__file__).with_name(f"format-{FORMAT}")
folder.mkdir()
with Store(folder / "home") as store:
    main = store.session("main")
    read = ToolSpec("read", "Reads a file.", {"type": "object"}, "handle")
    main.configure(model="m", system="Be exact. " * 30, tools=[read], policy="handle")
    notes = main.stage(ODD_TEXT.replace("\0", "").encode() * 9, "notes 中文.txt")
    main.say(ODD_TEXT, [notes, store.attach(picture("BMP"), "photo.bmp")], key="first")
    sent = {"main": [main.log_request()]}
    main.append(RequestFailed("overloaded", 529))
    sent["main"].append(main.log_request())
    calls = (
        ToolCall("a", "read", '{ "n": 1.50 }', {"signature": Raw(b'"s"')}),
        ToolCall("b", "read"),
    )
    thinking = {"reasoning_content": Raw(b'"caf\\u00e9"')}
    main.append(AssistantMessage(calls, usage=Usage(9, 2, 1), extra=thinking), ToolStarted("a"))

    fork = store.fork("main", "fork")
    fork.recover()
    fork.configure(policy="classic", limits=Limits(text_tokens=40))
    fork.say("And these?", [store.attach(pdf("page"), "a.pdf"), store.attach(workbook(), "b.xlsx")])
    sent["fork"] = [*sent["main"], fork.log_request()]

    main.append(ToolResult.of("b", store.attach(picture(), "plot.png")), ToolResult.of("a", "text"))
    sent["main"].append(main.log_request())
    main.append(AssistantMessage.of("Done."), TurnEnded())

for derived in ("index", "locks", "attachments/v1/files", "attachments/v1/staging"):
    shutil.rmtree(folder / "home" / derived, ignore_errors=True)
digests = {name: [hashlib.sha256(r.body).hexdigest() for r in sent[name]] for name in sent}
(folder / "requests.json").write_text(json.dumps(digests, indent=2) + "\n")

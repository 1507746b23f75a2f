"""Any history gives the same bytes live, resumed, forked, and rebuilt from nothing."""

import json
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats import FORMATS
from tests.independent_verifier import verify_home
from tests.samples import picture
from turnlog import (
    AssistantMessage,
    RequestFailed,
    Store,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from turnlog.sessions.readings import Limits

texts = st.text(st.characters() | st.sampled_from('\0\u2028"\\\ud800'), max_size=40)
files = st.tuples(
    st.sampled_from(
        [b"", b"notes", 'cut "here"\t\x7f中文\n'.encode() * 50, picture(), picture("BMP")]
    ),
    texts.map("{}x".format),
)
content = st.lists(texts | files, min_size=1, max_size=3)
changes = st.fixed_dictionaries(
    {},
    optional={
        "system": texts,
        "tools": st.sampled_from(
            [(), *((ToolSpec(r, "Reads.", {}, r),) for r in ("handle", "search"))]
        ),
        "policy": st.sampled_from(["automatic", "classic", "handle"]),
        "limits": st.sampled_from([Limits(), Limits(text_tokens=50), Limits(media_types=())]),
        "options": st.sampled_from([{}, {"temperature": 0.5, "seed": 2**70}]),
    },
)
steps = st.lists(
    st.tuples(st.just("say"), content)
    | st.tuples(st.just("reply"), texts, st.lists(texts, max_size=3), st.booleans())
    | st.tuples(st.just("result"), content)
    | st.tuples(st.just("configure"), changes)
    | st.tuples(st.sampled_from(["request", "request", "fail"])),
    min_size=4,
    max_size=25,
)
upsets = st.lists(st.sampled_from([None, "restart", "fork", "wipe"]), min_size=25, max_size=25)


class Driver:
    """Turns any step into one that the rules allow, and keeps the bytes of each request."""

    def __init__(self, home):
        self.store = Store(home)
        self.session = self.store.session("s")
        self.session.configure(model="m")
        self.session.say("start")
        self.open, self.sent, self.breaks = [], [], set()

    def step(self, kind, *details):
        session = self.session
        if kind == "result":
            if self.open:
                session.append(ToolResult.of(self.open.pop(), *self.blocks(*details)))
            return
        if self.open:
            session.recover()
            self.open = []
        if kind == "say":
            session.append(UserMessage.of(*self.blocks(*details)))
        elif kind == "reply":
            text, arguments, cut = details
            calls = [ToolCall(f"c{i}", "read", a) for i, a in enumerate(arguments)]
            extra = {"reasoning_content": msgspec.Raw(b'"caf\\u00e9, thinking"')}
            reply = AssistantMessage(
                AssistantMessage.of(text, *calls).blocks, "length" if cut else "stop", extra=extra
            )
            session.append(reply)
            self.open = [call.id for call in reply.calls]
        elif kind == "configure":
            session.configure(**details[0])
            self.breaks.add(len(self.sent))
        else:
            self.sent.append(session.log_request().body)
            if kind == "fail":
                session.append(RequestFailed("overloaded", 529))

    def blocks(self, items):
        return [item if isinstance(item, str) else self.store.attach(*item) for item in items]

    def upset(self, how):
        if how == "fork":
            self.session = self.store.fork(self.session.name)
        elif how:
            self.store.close()
            if how == "wipe":
                shutil.rmtree(self.store.home / "index", ignore_errors=True)
            self.store = Store(self.store.home)
            self.session = self.store.session(self.session.name)


@settings(max_examples=80)
@given(steps, upsets)
def test_live_resumed_forked_and_rebuilt_bytes_are_the_same(steps, upsets):
    with tempfile.TemporaryDirectory() as folder:
        live, upset = Driver(Path(folder, "live")), Driver(Path(folder, "upset"))
        for step, how in zip([*steps, ("request",)], [*upsets, "restart"], strict=False):
            live.step(*step)
            with mock.patch("turnlog.session.journal.SNAPSHOT_EVERY", 3):
                upset.upset(how)
                upset.step(*step)

        assert upset.sent == live.sent
        for driver in (live, upset):
            with driver.store as store:
                name = driver.session.name
                assert [store.request(name, n + 1).body for n in range(len(live.sent))] == live.sent
                report = store.verify(name)
                assert (report.failures, report.passed["projection"]) == ([], len(live.sent))
            assert verify_home(store.home)[name] == live.sent

    for number, body in enumerate(live.sent):
        assert FORMATS["/v1/chat/completions"].fault(json.loads(body)) is None
        if number and number not in live.breaks:
            assert body.startswith(live.sent[number - 1].removesuffix(b"]}"))

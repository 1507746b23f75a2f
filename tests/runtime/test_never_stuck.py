"""Whatever has happened to a session, the next message works and the store verifies."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from tests.formats import Say, refusal, use
from tests.independent_verifier import verify_home
from tests.provider import Provider, chunk
from tests.samples import pdf, picture
from turnlog import Agent, Model, Store, Tool, ToolContext, errors, read, subagent

EXPECTED = (
    errors.ProviderError,
    errors.TurnCancelledError,
    errors.ApprovalNeededError,
    errors.CommandRefusedError,
    errors.NotWaitingError,
    errors.ToolMissingError,
)
REPLIES = [
    Say("fine", thinking="hmm"),
    Say("[goal: done]"),
    Say(" "),
    Say("long " * 400, thinking=""),
    Say("both", [("plot", {}), ("guarded", {})], thinking="hmm"),
    *(use("meddle", how=how) for how in ("steer", "queue", "cancel")),
    *(use("subagent", task="help", inherit=inherit) for inherit in (False, True)),
    use("read", path="a"),
    use("absent"),
    None,
    [chunk(content="half")],
    *(refusal("no", status) for status in (400, 401, 413, 529)),
    *map(refusal, ["prompt is too long", "invalid image", "invalid signature", "must alternate"]),
]
FILES = st.lists(
    st.sampled_from([b"words " * 200, picture(), picture(color="blue"), pdf("x")]), max_size=2
)
PROVIDERS = ["openai-chat", "openai-responses", "anthropic"]


class Crash(BaseException):
    """Stops a run at a write, after which nothing more of that run is written."""


def plot(context: ToolContext) -> list:
    return [context.session.attach(picture(color="green")), context.session.attach(b"made")]


def meddle(context: ToolContext, how: str) -> str:
    inbox = context.session.inbox
    return str(inbox.cancel() if how == "cancel" else inbox.submit("meanwhile", mode=how))


TOOLS = [
    read,
    subagent,
    plot,
    Tool(meddle, read_only=True),
    Tool(plot, "guarded", needs_approval=True),
]


class Life(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home, self.provider = Path(tempfile.mkdtemp()), Provider().__enter__()
        self.patch = mock.patch("turnlog.session.journal.SNAPSHOT_EVERY", 7)
        self.patch.start()
        (self.home / "config.toml").write_text("context_tokens = 4000")
        self.store = Store(self.home)
        self.session = self.store.session("s")
        self.change_agent("openai-chat", 0)

    @rule(name=st.sampled_from(PROVIDERS), dropped=st.integers(0, 2))
    def change_agent(self, name, dropped):
        model = Model("m", self.provider.url_for(name), provider=name, retries=1)
        self.agent = Agent(model, tools=TOOLS[dropped:])

    @rule(
        files=FILES,
        replies=st.lists(st.sampled_from(REPLIES), max_size=5),
        writes=st.none() | st.integers(0, 12),
        resume=st.booleans(),
    )
    def run(self, files, replies, writes, resume):
        self.provider.script = list(replies)
        append, left = self.store.log.append, [999 if writes is None else writes]

        def until_the_crash(records):
            left[0] -= 1
            if left[0] < 0:
                raise Crash
            append(records)

        with (
            mock.patch.object(self.store.log, "append", until_the_crash),
            suppress(Crash, *EXPECTED),
        ):
            if resume:
                self.agent.resume_sync(self.session)
            else:
                self.agent.run_sync(self.session, "hello", self.attach(files))

    @rule(files=FILES, mode=st.sampled_from(["queue", "follow_up", "steer"]))
    def submit(self, files, mode):
        self.store.session(self.session.name).inbox.submit("waiting", self.attach(files), mode=mode)

    @rule(
        files=FILES,
        line=st.sampled_from(
            ["/plan", "/plan it", "/plan off", "/compact", "/goal win", "/goal pause", "/model n"]
        ),
    )
    def command(self, files, line):
        with suppress(*EXPECTED):
            self.agent.command(self.session, line, self.attach(files))

    @rule(how=st.sampled_from(["cancel", "approve", "deny", "withdraw"]))
    def intervene(self, how):
        inbox = self.session.inbox
        if how == "cancel":
            inbox.cancel()
        elif how == "withdraw":
            for path in list(self.session.files())[:1]:
                self.session.withdraw([path])
        else:
            for call in inbox.approvals():
                getattr(inbox, how)(call.id)

    @rule(wipe=st.booleans(), fork=st.booleans())
    def restart(self, wipe, fork):
        self.store.close()
        if wipe:
            shutil.rmtree(self.home / "index", ignore_errors=True)
        self.store = Store(self.home)
        self.session = (self.store.fork if fork else self.store.session)(self.session.name)

    def attach(self, files):
        return [self.store.attach(data, "a") for data in files]

    def teardown(self):
        try:
            self.provider.script = []
            assert self.agent.run_sync(self.session, "the next message").text == "ok"
            assert any(b"the next message" in body for body in self.provider.bodies)
            assert self.provider.faults == []
            report = self.store.verify()
            assert (report.failures, report.skipped) == ([], [])
            rebuilt = {body for bodies in verify_home(self.home).values() for body in bodies}
            assert set(self.provider.bodies) <= rebuilt
            assert all(json.loads(body) for body in rebuilt)
        finally:
            self.patch.stop()
            self.store.close()
            self.provider.__exit__()
            shutil.rmtree(self.home)


Life.TestCase.settings = settings(max_examples=60, stateful_step_count=20)
TestLife = Life.TestCase

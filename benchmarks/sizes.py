"""Each operation through the library and the CLI, on ten messages and on 100,000.

The long session logs one request in every hundred turns, to keep its building short.
"""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from benchmarks.harness import Row, converse, duration, medians, scratch, timed
from benchmarks.startup import TURNLOG, command
from benchmarks.texts import messages
from turnlog import Agent, AssistantMessage, Model, Store, UserMessage


class InstantProvider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"choices":[{"message":{"content":"Done."}}]}')

    def log_message(self, *_):
        pass


@contextmanager
def provider():
    with HTTPServer(("127.0.0.1", 0), InstantProvider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def build(home, count):
    texts, step = messages(count), 2 if count < 200 else 200
    with Store(home) as store:
        session = store.session("s")
        for start in range(0, count, step):
            batch = enumerate(texts[start : start + step - 2])
            session.append(*((UserMessage, AssistantMessage)[i % 2].of(text) for i, text in batch))
            converse(session, texts[start + step - 2 : start + step])
        # So that `run` carries the whole history instead of compacting it.
        (home / "config.toml").write_text("context_tokens = 1_000_000_000")
        return session.requests


def operations(last, url):
    agent = Agent(Model("m", url, api_key=""), tools=[], compact=False)
    return {
        ("sessions",): lambda store: store.sessions(),
        ("show", "s"): lambda store: sum(1 for _ in store.session("s").transcript()),
        ("request", "s", str(last)): lambda store: store.request("s", last),
        ("diff", "s", str(last - 1), str(last)): lambda store: store.diff("s", last - 1, last),
        ("verify",): lambda store: store.verify(),
        ("run", "Hi", "--session", "s", "--model", "m", "--tools", "none", "--base-url", url): (
            lambda store: agent.run_sync(store.session("s"), "Hi")
        ),
        ("rebuild",): lambda store: store.rebuild(),
        ("fork", "s"): lambda store: store.fork("s"),
    }


def both_ways(home, words, call):
    def library():
        with Store(home) as store:
            call(store)

    return medians(3, lambda: timed(library), lambda: command(TURNLOG, *words, "--home", home))


def run():
    for count in (10, 100_000):
        with scratch() as home, provider() as url:
            for words, call in operations(build(home, count), url).items():
                library, cli = map(duration, both_ways(home, words, call))
                yield Row(f"`{words[0]}` at {count:,} messages: library, CLI", library, cli)

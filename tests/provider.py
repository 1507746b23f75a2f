"""A server on loopback for all three formats. It keeps what it is sent, and is strict about it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.formats import FORMATS, Say, refusal


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def says(text):
    """A reply that arrives three characters at a time."""
    parts = [chunk(content=text[i : i + 3]) for i in range(0, len(text), 3)]
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
    return [chunk(role="assistant"), *parts, chunk("stop"), usage, "[DONE]"]


def held(gate, first="half ", rest="and half"):
    """A reply that stops half way until `gate` is set."""

    def reply(_):
        yield chunk(content=first)
        gate.wait(60)
        yield chunk("stop", content=rest)

    return reply


def calls(*wanted):
    """A reply that makes each (name, arguments) call, with the arguments in two fragments."""
    chunks = []
    for index, (name, arguments) in enumerate(wanted):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        first = {"name": name, "arguments": text[:4]}
        start = {"index": index, "id": f"call_{index}", "type": "function", "function": first}
        rest = {"index": index, "function": {"arguments": text[4:]}}
        chunks += [chunk(tool_calls=[start]), chunk(tool_calls=[rest])]
    return [*chunks, chunk("tool_calls"), "[DONE]"]


def server_sent(item):
    name = f"event: {item['type']}\n" if isinstance(item, dict) and "type" in item else ""
    return f"{name}data: {item if isinstance(item, str) else json.dumps(item)}\n\n".encode()


class Provider(ThreadingHTTPServer):
    """Put replies in `script`. Each is a `Say`, a list of stream events, a (status, body) pair with
    headers if need be, None to hang up, or a function from the parsed request to one of those.
    With none left it asks `otherwise`. `faults` are the requests that a real provider would refuse.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.otherwise, self.faults = Say("ok"), []
        self.script, self.bodies, self.headers, self.paths = [], [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients that are killed leave broken pipes."""

    def url_for(self, provider):
        return self.url.removesuffix("/v1") if provider == "anthropic" else self.url

    @property
    def messages(self):
        """Those of the latest request."""
        request = json.loads(self.bodies[-1])
        return request.get("messages") or request["input"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["content-length"]))
        server.headers.append(self.headers)
        server.paths.append(self.path)
        server.bodies.append(body)
        request = json.loads(body)
        wire = FORMATS[self.path.partition("?")[0]]
        if fault := wire.fault(request):
            server.faults.append(fault)
            reply = refusal(fault)
        else:
            reply = server.script.pop(0) if server.script else server.otherwise
        reply = reply(request) if callable(reply) else reply
        reply = wire.stream(reply, request) if isinstance(reply, Say) else reply
        if isinstance(reply, tuple):
            self._start(reply[0], "application/json", *reply[2:])
            self.wfile.write(json.dumps(reply[1]).encode())
        elif reply is not None:
            self._start(200, "text/event-stream")
            self.wfile.write(b": a comment\n\n")
            for item in reply:
                self.wfile.write(server_sent(item))

    def _start(self, status, content_type, headers=()):
        self.send_response(status)
        for name, value in {"content-type": content_type, **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass

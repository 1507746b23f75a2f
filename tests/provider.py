"""A Chat Completions server on loopback, which keeps what it is sent and is strict about it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def says(text):
    """A reply that arrives three characters at a time."""
    parts = [chunk(content=text[i : i + 3]) for i in range(0, len(text), 3)]
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
    return [chunk(role="assistant"), *parts, chunk("stop"), usage, "[DONE]"]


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


def pairing_fault(messages):
    owed = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                return "a tool message answers no call"
            owed.remove(message["tool_call_id"])
        elif owed:
            break
        else:
            owed = {call["id"] for call in message.get("tool_calls", ())}
    return "a tool call has no result" if owed else None


class Provider(ThreadingHTTPServer):
    """Put replies in `script`. Each is a list of chunks, a (status, body) pair, None to hang up,
    or a function from the parsed request to one of those. With none left it says "ok"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.bodies, self.headers, self.paths = [], [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients that are killed leave broken pipes."""

    @property
    def messages(self):
        """Those of the latest request."""
        return json.loads(self.bodies[-1])["messages"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["content-length"]))
        server.headers.append(self.headers)
        server.paths.append(self.path)
        server.bodies.append(body)
        request = json.loads(body)
        if fault := pairing_fault(request["messages"]):
            reply = 400, {"error": {"message": fault}}
        else:
            reply = server.script.pop(0) if server.script else says("ok")
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, tuple):
            self._start(reply[0], "application/json")
            self.wfile.write(json.dumps(reply[1]).encode())
        elif reply is not None:
            self._start(200, "text/event-stream")
            self.wfile.write(b": a comment\n\n")
            for item in reply:
                data = item if isinstance(item, str) else json.dumps(item)
                self.wfile.write(f"data: {data}\n\n".encode())

    def _start(self, status, content_type):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()

    def log_message(self, *_):
        pass

"""A loopback server for other programs' calls. Unlike `Provider`, it can send any bytes at all."""

import json
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from tests.formats import FORMATS, refusal
from tests.provider import Provider, server_sent

STREAM = {"content-type": "text/event-stream"}


@dataclass
class Reply:
    """An `Event` among the chunks is waited for. None hangs up there."""

    chunks: list
    status: int | None = 200
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})


def error(status, message="no", **headers):
    body = json.dumps(refusal(message)[1]).encode()
    return Reply([body], status, {"content-type": "application/json", **headers})


class Server(Provider):
    """`script` takes a `Say`, a `Reply`, or a function from the parsed request to either.

    `edit` may change the chunks of each `Say`. `sent` has each reply's body, uncompressed.
    """

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.origin = self.url.removesuffix("/v1")
        self.gzip, self.edit, self.sent = False, list, []
        self.arrived, self.release = threading.Event(), threading.Event()

    def __exit__(self, *_):
        self.release.set()
        super().__exit__()

    def stall(self, chunks):
        """For `edit`: stop after the first words of the text, until `release` is set."""
        at = next(index for index, chunk in enumerate(chunks) if b"Hello" in chunk) + 1
        return [*chunks[:at], self.release, *chunks[at:]]

    def reply(self, path, body):
        reply = self.script.pop(0) if self.script else self.otherwise
        reply = reply(json.loads(body)) if callable(reply) else reply
        if isinstance(reply, Reply):
            return reply
        if not (wire := FORMATS.get(path.partition("?")[0])):
            if "generatecontent" not in path.lower():
                return Reply([b"{}"])
            streamed, events = "stream" in path, _gemini(reply.text)
        elif fault := wire.fault({"store": False} | _listed(request := json.loads(body))):
            self.faults.append(fault)
            return error(400, fault)
        else:
            streamed, events = request.get("stream"), wire.stream(reply, request)
        if streamed:
            # The Agents SDK wants them unique.
            ids = b'"id": "call.', b'"id": "call.%d.' % len(body)
            return Reply(self.edit([server_sent(e).replace(*ids) for e in events]), headers=STREAM)
        return Reply(self.edit([json.dumps(_whole(reply, events)).encode()]))


def _listed(request):
    return request | {"input": []} if isinstance(request.get("input"), str) else request


def _gemini(text):
    contents = ({"role": "model", "parts": [{"text": part}]} for part in (text[:6], text[6:]))
    return [{"candidates": [{"content": content}]} for content in contents]


def _whole(say, events):
    match events[0]:
        case {"type": "response.created"}:
            return events[-1]["response"]
        case {"type": "message_start", "message": message}:
            content = [{"type": "text", "text": say.text}] if say.text else []
            content += [
                {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}
                for name, arguments in say.calls
            ]
            usage = message["usage"] | events[-2]["usage"]
            return message | events[-2]["delta"] | {"content": content, "usage": usage}
        case {"candidates": _}:
            return {"candidates": [{"content": {"role": "model", "parts": [{"text": say.text}]}}]}
    functions = [{"name": name, "arguments": json.dumps(given)} for name, given in say.calls]
    calls = [{"id": f"call_{f['name']}", "type": "function", "function": f} for f in functions]
    message = {"role": "assistant", "content": say.text} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return events[-2] | {"object": "chat.completion", "choices": [choice]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, self.close_connection = self.server, True
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        server.headers.append(self.headers)
        server.paths.append(self.path)
        server.bodies.append(body)
        server.arrived.set()
        reply = server.reply(self.path, body)
        server.sent.append(b"".join(c for c in reply.chunks if isinstance(c, bytes)))
        if reply.status is not None:
            self.send_response(reply.status)
            framing = {"transfer-encoding": "chunked", "connection": "close"}
            encoding = {"content-encoding": "gzip"} if server.gzip else {}
            for name, value in (reply.headers | framing | encoding).items():
                self.send_header(name, value)
            self.end_headers()
        packer = zlib.compressobj(wbits=31)
        for chunk in reply.chunks:
            if chunk is None:
                return
            if isinstance(chunk, threading.Event):
                chunk.wait(20)
            elif server.gzip:
                self._write(packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH))
            elif chunk:
                self._write(chunk)
        if server.gzip:
            self._write(packer.flush())
        self._write(b"")

    do_GET = do_DELETE = do_PUT = do_POST

    def _write(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def log_message(self, *_):
        pass

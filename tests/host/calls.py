"""What a client of the host does."""

import socket
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from tests.waiting import eventually

S = "/api/sessions/s"
TUS = {"tus-resumable": "1.0.0"}
PART = {**TUS, "content-type": "application/offset+octet-stream"}


@contextmanager
def stream(host, after=0, path=S):
    """Gives a function that reads on until an event matches, and returns all that it read."""
    with host.http.stream(
        "GET", f"{path}/stream", headers={"last-event-id": str(after)}
    ) as response:
        events = iter(httpx2.EventSource(response))

        def until(kind, **fields):
            seen = []
            for event in events:
                seen.append((event.event, event.json()))
                if event.event == kind and fields.items() <= seen[-1][1].items():
                    return seen
            raise AssertionError(f"the stream ended after {seen}")

        yield until


def settle(host, path=S):
    """By asking, as a stream that lags behind a whole turn gets no new status after it."""
    eventually(lambda: not host.http.get(path).json()["running"])


def say(host, text, path=S, **more):
    """Gives the event that ended the turn."""
    with stream(host, host.http.get(path).json()["version"], path) as until:
        response = host.http.post(f"{path}/messages", json={"text": text, **more})
        assert response.status_code == 202, response.text
        *_, (_, end) = until("logged", type="turn/end")
    settle(host, path)
    return end["event"]


def upload(host, data, name, path=S):
    response = host.http.post(f"{path}/uploads", params={"name": name}, content=data)
    assert response.status_code == 201, response.text
    return response.json()


def refused(response):
    return response.status_code, response.json()["code"]


def begin(host, method, path, length, token=None, **headers):
    """Send the head of a request by hand, and leave its body to the caller."""
    connection = socket.create_connection(
        ("127.0.0.1", int(host.url.rpartition(":")[2])), timeout=30
    )
    headers |= {
        "host": "localhost",
        "authorization": f"Bearer {token or host.token}",
        "content-length": length,
    }
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


def reported(host, method, path, **options):
    """The events of a long call."""
    with host.http.stream(method, path, headers={"accept": "text/event-stream"}, **options) as got:
        return [(event.event, event.json()) for event in httpx2.EventSource(got)]


def erase(host, *sessions, **body):
    return host.http.post("/api/erasures", json={"sessions": sessions or ["s"], **body})


def deleted_files(host, home):
    """The sizes of the home's deleted files that the host has open."""
    sizes = []
    for link in Path(f"/proc/{host.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if (path := link.readlink()).is_relative_to(home) and path.name.endswith("(deleted)"):
                sizes.append(link.stat().st_size)
    return sizes


def peak_memory(host):
    """The most that the host has had in RAM, in bytes."""
    status = Path(f"/proc/{host.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024

"""Real host processes on one database and one bucket, each with a home of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx2

from tests.cluster.relay import Relay
from tests.conftest import ROOT
from tests.formats import Say
from tests.host.process import TOKEN
from tests.samples import logged
from turnlog import Store
from turnlog.attachments.bucket import Bucket

LEASE_SECONDS = 2


def obey(request):
    """A model that takes `note WORD [SECONDS]`, `ask WORD` and `subagent TASK` as orders."""
    last = request["messages"][-1]
    match last["content"].split() if isinstance(last["content"], str) else []:
        case _ if last["role"] != "user":
            return Say("done")
        case ["subagent", *task]:
            return Say(calls=[("subagent", {"task": " ".join(task)})])
        case ["note" | "ask" as tool, *rest]:
            return Say(calls=[(tool, dict(zip(["word", "seconds"], rest, strict=False)))])
    return Say("ok")


class Cluster:
    def __init__(self, stack, folder, provider, database_url, objects_url):
        self._stack, self._folder, self._provider = stack, folder, provider
        self.urls = {"database_url": database_url, "objects_url": objects_url}
        self.store = stack.enter_context(Store(folder / "observer", **self.urls))
        self._effects = folder / "effects"
        self._effects.touch()
        self.hosts = []

    def start(self, *names):
        """They start side by side. A name that was used before gets the same home."""
        hosts = [self._launch(name) for name in names]
        for host in hosts:
            host.url = host.process.stdout.readline().strip()
            assert host.url, host.log.read_text()
            headers = {"authorization": f"Bearer {TOKEN}"}
            host.http = httpx2.Client(base_url=host.url, headers=headers, timeout=30)
            self._stack.enter_context(host.http)
        self.hosts += hosts
        return hosts

    def effects(self):
        return self._effects.read_text().split()

    def logged(self, name, event_type):
        return logged(self.store.session(name, create=False), event_type)

    def endings(self, name):
        return [end.ending for end in self.logged(name, "turn/end")]

    def leases(self):
        return self.store.log.recorder.query("SELECT stream FROM leases")

    def keys(self, folder=""):
        return [blob.key for blob in self.store.objects.bucket.listed(folder)]

    def copy_of_bucket(self):
        bucket, copy = (
            Bucket(self.urls["objects_url"], ""),
            Path(tempfile.mkdtemp(dir=self._folder)),
        )
        for blob in bucket.listed(""):
            (copy / blob.key).parent.mkdir(parents=True, exist_ok=True)
            (copy / blob.key).write_bytes(b"".join(bucket.chunks(blob.key)))
        return copy

    def _launch(self, name):
        stack, home, log = self._stack, self._folder / name, self._folder / f"{name}.log"
        database_url = self.urls["database_url"]
        relay = stack.enter_context(Relay(urlsplit(database_url).port))
        settings = {
            "TURNLOG_DATABASE_URL": relay.url_for(database_url),
            "TURNLOG_OBJECTS_URL": self.urls["objects_url"],
            "TURNLOG_LEASE_SECONDS": str(LEASE_SECONDS),
            "TURNLOG_TOKEN": TOKEN,
        }
        program = sys.executable, "-m", "tests.cluster.host_program"
        process = subprocess.Popen(
            [*program, home, self._provider.url, self._effects],
            stdout=subprocess.PIPE,
            stderr=stack.enter_context(log.open("a")),
            env=os.environ | settings,
            cwd=ROOT,
            text=True,
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return SimpleNamespace(process=process, home=home, log=log, relay=relay, token=TOKEN)


def kill(host):
    host.process.kill()
    host.process.wait()


def send(host, name, text, **more):
    path = f"/api/sessions/{name}"
    host.http.post("/api/sessions", json={"id": name})
    response = host.http.post(f"{path}/messages", json={"text": text, **more})
    assert response.status_code == 202, response.text


def is_healthy(host):
    return host.http.get("/healthz").status_code == 200

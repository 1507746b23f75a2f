"""Clients keep three hosts busy, as through a load balancer, while one part after another fails."""

import itertools
import random
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx2

from tests.cluster.hosts import is_healthy, kill, send
from tests.host.calls import S, refused, stream, upload
from tests.samples import picture
from tests.services import PASSWORD
from tests.waiting import eventually

SESSIONS = [f"s{number}" for number in range(4)]


class Load:
    """Each client sends a message again, to any host, until one acknowledges it."""

    def __init__(self, hosts):
        self.hosts, self.asked = hosts, set()
        self.acknowledged = {name: [] for name in SESSIONS}
        self.stop = threading.Event()

    def client(self, name):
        for number in itertools.count():
            word = f"{name}-{number}"
            eventually(lambda word=word: self._sent(name, word))
            self.acknowledged[name].append(word)
            eventually(lambda: self.stop.is_set() or len(self._begun(name)) >= number)  # noqa: B023
            if self.stop.wait(0.1):
                return

    def goes_on(self):
        before = {name: len(self._begun(name)) for name in SESSIONS}
        eventually(lambda: all(len(self._begun(name)) > before[name] for name in SESSIONS))

    def _begun(self, name):
        """Counted at the provider, as a tool may be cut off before it has done anything."""
        return {word for word in self.asked.copy() if word.startswith(name)}

    def _sent(self, name, word):
        message = {"text": f"note {word}", "id": word}
        with suppress(httpx2.TransportError):
            http = random.choice(self.hosts).http
            response = http.post(f"/api/sessions/{name}/messages", json=message, timeout=1)
            assert response.status_code in (202, 503), response.text
            assert PASSWORD not in response.text
            return response.status_code == 202
        return False


@contextmanager
def under_load(cluster, provider, hosts):
    def noting(request, obey=provider.otherwise):
        load.asked.update(str(request["messages"][-1]["content"]).split()[1:2])
        return obey(request)

    load, provider.otherwise = Load(hosts), noting
    for name in SESSIONS:
        cluster.store.start(name)
    with ThreadPoolExecutor(len(SESSIONS)) as threads:
        clients = threads.map(load.client, SESSIONS)
        try:
            load.goes_on()
            yield load
        finally:
            load.stop.set()
            list(clients)


def check_exactly_once(cluster, load):
    def all_done():
        return all(len(cluster.endings(n)) >= len(load.acknowledged[n]) for n in SESSIONS)

    eventually(lambda: all_done() and not cluster.leases())
    effects = Counter(cluster.effects())
    assert set(effects.values()) == {1}
    for name, words in load.acknowledged.items():
        texts = [f"note {word}" for word in words]
        assert [event.text for event in cluster.logged(name, "inbox/added")] == texts
        assert [event.text for event in cluster.logged(name, "user/message")] == texts
        assert cluster.endings(name) == ["done"] * len(words)
        results = cluster.logged(name, "tool/result")
        assert len(results) == len(cluster.logged(name, "tool/call")) == len(words)
        for word, result in zip(words, results, strict=True):
            assert word in effects or result.outcome != "ok"
    assert cluster.store.verify().ok


def test_nothing_is_lost_or_doubled_whatever_fails(cluster, provider, postgres, s3):
    hosts = a, b, c = cluster.start("a", "b", "c")
    with under_load(cluster, provider, hosts) as load:
        send(a, "long", "note killed 600")
        eventually(lambda: "killed" in cluster.effects())
        kill(a)
        eventually(lambda: cluster.endings("long") == ["done"])
        [a] = hosts[:1] = cluster.start("a")

        send(b, "paused", "note paused 600")
        eventually(lambda: "paused" in cluster.effects())
        b.process.send_signal(signal.SIGSTOP)
        eventually(lambda: cluster.endings("paused") == ["done"])
        load.goes_on()
        b.process.send_signal(signal.SIGCONT)

        for host in hosts:
            host.relay.cut_after += [b"inbox/added", b"tool/call", b"tool/result"]
        eventually(lambda: not any(host.relay.cut_after for host in hosts))

        postgres.stop()
        try:
            eventually(lambda: not any(map(is_healthy, hosts)))
            assert refused(c.http.get("/api/sessions")) == (503, "STORAGE_FAILED")
        finally:
            postgres.start()
        eventually(lambda: all(map(is_healthy, hosts)))
        load.goes_on()

        cluster.store.start("s")
        receipt = upload(a, picture(), "a.png")["receipt"]
        block = cluster.logged("s", "file/staged")[0].block
        send(a, "s", "look", receipts=[receipt])
        eventually(lambda: cluster.endings("s") and not a.http.get(S).json()["running"])
        s3.stop()
        try:
            assert refused(a.http.post(f"{S}/uploads", content=b"x")) == (503, "STORAGE_FAILED")
            eventually(lambda: not any(map(is_healthy, hosts)))
            assert not list(c.home.rglob(block.attachment_id[7:]))
            kill(a)  # It has the picture in its cache, and so could go on.
            del hosts[0]
            with stream(c) as until:
                send(c, "s", "look again")
                while not (error := until("status")[-1][1]["error"]):
                    pass
            assert error["code"] == "STORAGE_FAILED"
            load.goes_on()
        finally:
            s3.start()
        eventually(lambda: cluster.endings("s") == ["done"] * 2 and all(map(is_healthy, hosts)))
    check_exactly_once(cluster, load)
    assert len(cluster.logged("s", "file/staged")) == 1

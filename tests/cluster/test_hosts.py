"""Hosts that share a store: each serves every session, and takes over from any other."""

import signal
import threading

import pytest

from tests.cluster.hosts import kill, send
from tests.formats import use
from tests.host.calls import S, stream
from tests.provider import held
from tests.services import PASSWORD
from tests.waiting import eventually
from turnlog import Store


def test_any_host_steers_and_shows_a_turn_and_a_new_one_leaves_it_alone(cluster):
    a, b = cluster.start("a", "b")
    send(a, "s", "note slow 600")
    eventually(cluster.effects)
    [c] = cluster.start("c")
    with stream(c) as until:
        until("status", running=True)
        send(b, "s", "ask queued")
        assert c.http.post(f"{S}/cancel").json() == {"cancelled": True}
        until("logged", type="turn/end")
        until("logged", type="approval/asked")
        until("status", running=False, error=None)
        [call] = c.http.get(S).json()["approvals"]
        b.http.post(f"{S}/approvals/{call['id']}", json={"allowed": True}).raise_for_status()
        until("logged", type="turn/end")
    assert (cluster.endings("s"), cluster.effects()) == (["cancelled", "done"], ["slow", "queued"])
    assert cluster.logged("s", "turn/taken") == []


def test_a_killed_or_drained_hosts_sessions_go_on_and_no_lease_is_left(cluster, provider, gate):
    a, b, _ = cluster.start("a", "b", "c")
    send(a, "parent", "subagent note child 600")
    send(a, "erased", "note erased 600")
    eventually(lambda: len(cluster.effects()) == 2)
    send(a, "parent", "note queued")
    kill(a)
    cluster.store.erase("erased")
    eventually(lambda: cluster.endings("parent") == ["done"] * 2)

    provider.script = [held(gate)]
    with stream(b, path=f"/api/sessions/{cluster.store.start('s').name}") as until:
        send(b, "s", "first")
        send(b, "s", "note drained")
        until("delta")
    b.process.terminate()
    eventually(lambda: b.http.get("/healthz").status_code == 503)
    gate.set()
    assert b.process.wait(30) == 0
    eventually(lambda: cluster.endings("s") == ["done"] * 2)

    cluster.store.session("s").inbox.submit("note accepted")  # By one who takes no lease.
    eventually(lambda: cluster.endings("s") == ["done"] * 3 and not cluster.leases())
    assert sorted(cluster.effects()) == ["accepted", "child", "drained", "erased", "queued"]
    assert len(cluster.logged("parent.1", "turn/taken")) == 1
    assert cluster.store.verify().ok


def test_an_owner_that_wakes_writes_nothing_runs_nothing_and_shows_no_error(
    cluster, provider, gate
):
    def late(_):
        asked.set()
        gate.wait(60)
        return use("note", word="stale")

    a, _ = cluster.start("a", "b")
    asked, provider.script = threading.Event(), [late, held(never := threading.Event())]
    send(a, "s", "note fresh")
    assert asked.wait(30)
    send(a, "streaming", "a reply that never ends")
    eventually(lambda: not provider.script)
    with stream(a) as until:
        a.process.send_signal(signal.SIGSTOP)
        eventually(lambda: cluster.endings("s") and cluster.endings("streaming"))
        size = cluster.store.log.size()
        gate.set()
        a.process.send_signal(signal.SIGCONT)
        seen = until("logged", type="turn/end") + until("status", running=False)
    assert not any(data["error"] for kind, data in seen if kind == "status")
    eventually(lambda: "turnlog_sessions_running 0.0" in a.http.get("/metrics").text)
    assert (cluster.store.log.size(), cluster.effects()) == (size, ["fresh"])
    send(a, "streaming", "note again")
    eventually(lambda: cluster.endings("streaming") == ["done"] * 2)
    never.set()


@pytest.mark.parametrize("right", ["@turnlog/", PASSWORD])
def test_a_wrong_bucket_or_key_is_reported_at_the_start(cli, objects_url, right):
    wrong = objects_url.replace(right, right.replace("t", "x"))
    done = cli(
        "serve", "--demo", "--port", 0, code=1, env={"TURNLOG_OBJECTS_URL": wrong}, timeout=60
    )
    assert "cannot use the bucket" in done.err
    assert "password" not in done.err
    assert done.out == ""


def test_a_host_that_cannot_apply_an_erasure_does_not_serve(cli, database_url, home, tmp_path):
    with Store(tmp_path / "other", database_url=database_url) as other:
        other.session("s").say("words")
        other.erase("s")
    home.mkdir()
    (home / "locks").write_text("in the way")
    environment = {"TURNLOG_DATABASE_URL": database_url}
    done = cli("serve", "--demo", "--port", 0, code=1, env=environment, timeout=60)
    assert "cannot write to" in done.err
    assert done.out == ""

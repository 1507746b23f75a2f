import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import services
from tests.host.process import TURNLOG, served
from tests.provider import Provider
from turnlog import Model, Store

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test sees the developer's keys, store or configuration."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "AWS_", "TURNLOG_")) and "_TEST_" not in name:
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr("turnlog.runtime.client.FIRST_WAIT_SECONDS", 0)


@pytest.fixture(params=["openai-chat", "openai-responses", "anthropic"])
def model(request, provider):
    """A test that takes this runs once for each format, and must send nothing malformed."""
    yield Model("m", provider.url_for(request.param), provider=request.param)
    assert provider.faults == []


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def store(home):
    with Store(home) as store:
        yield store


@pytest.fixture
def session(store):
    session = store.session("s")
    session.configure(model="m")
    return session


@pytest.fixture(scope="session")
def postgres():
    with services.Postgres() as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def start_s3(request):
    """It takes some 20 s, which pass while other tests run."""
    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        start = cache(lambda: thread.submit(stack.enter_context, services.S3()))
        if any("s3" in item.fixturenames for item in request.session.items):
            start()
        yield start


@pytest.fixture(scope="session")
def s3(start_s3):
    return start_s3().result()


@pytest.fixture
def database_url(postgres):
    """Of a store that does not exist yet."""
    return postgres.new_url()


@pytest.fixture
def objects_url(s3):
    return s3.new_url()


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def gate():
    """For `held`. It is opened when the test ends."""
    yield (gate := threading.Event())
    gate.set()


@pytest.fixture
def cli(home):
    """Runs the installed command, and checks its exit code."""

    def run(*words, code=0, env=(), **options):
        environment = {**os.environ, "TURNLOG_HOME": str(home), **dict(env)}
        done = subprocess.run(
            [TURNLOG, *map(str, words)], capture_output=True, env=environment, **options
        )
        assert b"Traceback" not in done.stderr, done.stderr.decode()
        assert done.returncode == code, done.stderr.decode()
        done.out, done.err = done.stdout.decode(), done.stderr.decode()
        return done

    return run


@pytest.fixture
def serve(home, provider, tmp_path):
    """Starts a real host on the loopback provider, unless told to use the demo's model."""
    with ExitStack() as stack:

        def start(*words, port=0):
            model = [] if {"--demo", "--base-url"} & set(words) else ["--base-url", provider.url]
            log = tmp_path / "host.log"
            return stack.enter_context(served(home, log, *model, *words, port=port))

        yield start

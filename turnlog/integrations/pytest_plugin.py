"""Fixtures that make regression tests of recorded sessions. pytest finds them by itself."""

import os
import re
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any
from zlib import crc32

import pytest

if TYPE_CHECKING:
    from turnlog.integrations.http import ReplayTransport
    from turnlog.integrations.transports import EitherRecordingTransport
    from turnlog.replay.rerun import Replay
    from turnlog.runtime.agent import Agent


_PASSED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--turnlog-record",
        choices=("missing", "all", "none"),
        default="missing",
        help="Which tests that use turnlog_transport call the real provider. Default: missing.",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield  # It raises if the test fails.
    item.stash[_PASSED] = True


@pytest.fixture
def turnlog_transport(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["ReplayTransport | EitherRecordingTransport"]:
    """A transport for a sync or async httpx2 client. The first run that passes is recorded, to
    `recordings/` beside the test's file, and later runs are answered from that."""
    from turnlog.api import Store
    from turnlog.integrations.http import ReplayTransport
    from turnlog.integrations.transports import EitherRecordingTransport

    name = request.node.nodeid.partition("::")[2]
    if not re.fullmatch(r"\w{1,100}", name, re.ASCII):  # Two names must not share a file.
        name = f"{re.sub(r'[^A-Za-z0-9_]+', '-', name)[:100]}{crc32(name.encode()):08x}"
    bundle = request.path.parent / "recordings" / request.path.stem / f"{name}.turnlog"
    mode = request.config.getoption("--turnlog-record")
    if mode == "none" or (mode == "missing" and bundle.exists()):
        yield (transport := ReplayTransport(bundle))
        again = "If the change is meant, run with --turnlog-record=all."
        if transport.mismatches:
            pytest.fail(f"{transport.mismatches[0]}\n{again}", pytrace=False)
        if transport.unused and request.node.stash.get(_PASSED, False):
            pytest.fail(f"Recorded requests {transport.unused} were not made. {again}", False)
        return
    with Store(tmp_path_factory.mktemp("turnlog"), database_url="", objects_url="") as store:
        store.session("test")
        yield EitherRecordingTransport(store, "test")
        store.closing.close()
        if request.node.stash.get(_PASSED, False):
            bundle.parent.mkdir(parents=True, exist_ok=True)
            store.export("test", bundle)


@pytest.fixture
def turnlog_replay(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., "Replay"]:
    """Call it with a bundle's path and your Agent. It fails at the first request that differs."""

    def replay(
        bundle: str | os.PathLike[str], agent: "Agent | None" = None, **changes: Any
    ) -> "Replay":
        __tracebackhide__ = True
        from turnlog.api import Store

        with Store(tmp_path_factory.mktemp("turnlog"), database_url="", objects_url="") as store:
            result = store.replay(store.import_bundle(bundle).session, agent, **changes)
        if not result.ok:
            pytest.fail(str(result))
        return result

    return replay

"""Fixtures that make regression tests of recorded sessions. pytest finds them by itself."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from turnlog.replay.rerun import Replay
    from turnlog.runtime.agent import Agent


@pytest.fixture
def turnlog_replay(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., "Replay"]:
    """Call it with a bundle's path and your Agent. It fails at the first request that differs."""

    def replay(
        bundle: str | os.PathLike[str], agent: "Agent | None" = None, **changes: Any
    ) -> "Replay":
        __tracebackhide__ = True
        from turnlog.api import Store

        with Store(tmp_path_factory.mktemp("turnlog")) as store:
            result = store.replay(store.import_bundle(bundle).session, agent, **changes)
        if not result.ok:
            pytest.fail(str(result))
        return result

    return replay

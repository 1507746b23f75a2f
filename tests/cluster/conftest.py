from contextlib import ExitStack

import pytest

from tests.cluster.hosts import Cluster, obey
from tests.services import PASSWORD


@pytest.fixture
def cluster(tmp_path, provider, database_url, objects_url):
    provider.otherwise = obey
    with ExitStack() as stack:
        yield (cluster := Cluster(stack, tmp_path, provider, database_url, objects_url))
    assert provider.faults == []
    for host in cluster.hosts:
        said = host.log.read_text()
        assert not any(word in said for word in ("Traceback", "unexpected", PASSWORD)), said

import pytest


@pytest.fixture
def host(serve):
    host = serve("--tools", "read")
    assert host.http.post("/api/sessions", json={"id": "s"}).status_code == 201
    return host

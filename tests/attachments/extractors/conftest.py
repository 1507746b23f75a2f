import pytest

from turnlog.attachments.extractors import ExtractionError, extract, identify


@pytest.fixture
def saved(tmp_path):
    """Puts content in a file with no telling name, as the object store does."""

    def save(content):
        (path := tmp_path / "object").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return path

    return save


@pytest.fixture
def out(tmp_path):
    (path := tmp_path / "out").touch()
    return path


@pytest.fixture
def text_of(saved, out):
    def text_of(content, name="file", limit=None):
        path = saved(content)
        out.write_bytes(b"")
        assert extract(path, identify(path, name).kind, out, limit) == (limit is None)
        return out.read_bytes().decode()

    return text_of


@pytest.fixture
def failure_of(text_of):
    def failure_of(content, name="file"):
        with pytest.raises(ExtractionError) as caught:
            text_of(content, name)
        return caught.value

    return failure_of

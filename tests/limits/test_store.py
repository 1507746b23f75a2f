"""Names, events, images and waits: at each limit, and one past it."""

import sqlite3
from contextlib import closing

import pytest

from tests.samples import picture
from turnlog import Store, UserMessage, errors
from turnlog.attachments import images
from turnlog.sessions import payloads


def test_a_sessions_name(store):
    assert store.session("é" * 128).name == "é" * 128
    for name in ("é" * 128 + "x", ""):
        with pytest.raises(errors.InvalidArgumentError, match="1 to 256 bytes"):
            store.session(name)


def test_a_files_name(store):
    longest = "x" * 251 + ".txt"
    assert [store.attach(b"", name).name for name in (longest, f"x{longest}")] == [longest] * 2


def test_an_event(store, session, monkeypatch):
    monkeypatch.setattr(payloads, "MAX_PAYLOAD_BYTES", 2**20)
    room = 2**20 - len(payloads.admit(UserMessage.of("x"))[1]) + 1
    version = session.say("x" * room)
    with pytest.raises(errors.InvalidEventError, match="over 1 MiB"):
        session.say("x" * (room + 1))
    assert store.session("s").version == version


def test_the_bytes_of_an_image(store):
    heaviest = picture().ljust(50 * 2**20, b"\0")
    assert store.attach(heaviest).width == 8
    with pytest.raises(errors.ImageError, match="50 MiB"):
        store.attach(heaviest + b"\0")


def test_the_pixels_of_an_image(store, monkeypatch):
    monkeypatch.setattr(images, "MAX_INPUT_PIXELS", 100)
    assert store.attach(picture(size=(10, 10))).width == 10
    with pytest.raises(errors.ImageError, match="megapixels"):
        store.attach(picture(size=(101, 1)))


@pytest.mark.parametrize(("width", "height"), [(2048, 2048), (8000, 2)])
def test_the_size_at_which_an_image_is_scaled(store, width, height):
    kept, scaled = (store.attach(picture(size=(w, height))) for w in (width, width + 1))
    assert (kept.width, kept.attachment_id) == (width, kept.original_id)
    assert width - 1 <= scaled.width <= width
    assert scaled.width * scaled.height <= 2048 * 2048


def test_the_bytes_at_which_an_image_is_encoded_again(store, monkeypatch):
    loose = picture(size=(100, 100), compress_level=0)
    monkeypatch.setattr(images, "MAX_BYTES", len(loose))
    assert store.attach(loose).bytes == len(loose)
    monkeypatch.setattr(images, "MAX_BYTES", len(loose) - 1)
    assert store.attach(loose).bytes < len(loose)


def test_the_wait_for_another_writer(home, monkeypatch):
    monkeypatch.setattr("turnlog.sessions.sqlite.LOCK_TIMEOUT_SECONDS", 0.05)
    with Store(home) as store, closing(sqlite3.connect(home / "log.sqlite3")) as other:
        session = store.session("s")
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(errors.StorageError, match="locked"):
            session.say("too late")
        other.rollback()
        assert session.say("in time") == 2

"""A bundle as one web page."""

from typing import BinaryIO

from turnlog.replay.bundle_audit import Sound


def write_page(sound: Sound, out: BinaryIO) -> None:
    raise NotImplementedError

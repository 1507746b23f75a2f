"""Safe file names, and the paths at which models see files."""

import re

MAX_NAME_BYTES = 255
ROOT = "attachments/v1"
LISTING = "attachments"
"""The path at which a model can list its session's files."""
FILES = f"{ROOT}/files"

# Controls, line and paragraph separators, and the bidirectional formatting characters.
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_RESERVED = re.compile(r'[<>:"|?*]')
_DEVICE = re.compile(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|\Z)", re.I)


def safe_name(name: str) -> str:
    """A name that is one harmless path component on any system. Safe names are unchanged."""
    name = re.split(r"[/\\]", name)[-1]
    name = _RESERVED.sub("_", _SURROGATE.sub("\ufffd", _INVISIBLE.sub("", name)))
    name = _shortened(name.rstrip(". "))
    if _DEVICE.match(name):
        name = _shortened(f"_{name}")
    return name or "file"


def file_path(attachment_id: str, name: str) -> str:
    """Relative to the home, so that moving a store changes no request."""
    digest = attachment_id.removeprefix("sha256:")
    return f"{FILES}/{digest[:2]}/{digest}/{name}"


def _shortened(name: str) -> str:
    if len(name.encode()) <= MAX_NAME_BYTES:
        return name
    stem, dot, extension = name.rpartition(".")
    suffix = dot + extension
    if not stem or len(suffix.encode()) > 32:  # Too long to be an extension.
        stem, suffix = name, ""
    room = MAX_NAME_BYTES - len(suffix.encode())
    return (stem.encode()[:room].decode(errors="ignore") + suffix).rstrip(". ")

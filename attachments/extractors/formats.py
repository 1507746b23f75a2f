"""Tell what a file is from its content, at a cost that does not follow its size."""

import mimetypes
import re
from functools import cache
from pathlib import Path, PurePath

from msgspec import Struct

from turnlog.attachments.extractors import containers, text
from turnlog.attachments.extractors.delimited import dialect
from turnlog.attachments.extractors.kinds import EXTRACTORS, Kind


class Format(Struct, frozen=True):
    kind: Kind
    media_type: str


_BY_SUFFIX: dict[str, Kind] = {
    **{f".{kind}": kind for kind in EXTRACTORS if kind != "text"},
    ".xlsm": "xlsx",
    ".docm": "docx",
    ".pptm": "pptx",
    ".tab": "tsv",
}
_SAYS_NOTHING = {"", ".dat", ".data", ".bin", ".tmp"}
_ENCRYPTED: dict[str, Kind] = {".xl": "xlsx", ".do": "docx", ".pp": "pptx"}
_ARCHIVES = {
    *("application/x-bzip2", "application/x-xz", "application/zstd"),
    *("application/x-tar", "application/x-7z-compressed", "application/vnd.rar"),
}
# Readers allow a little before a PDF's header. A text that only mentions one has no object after.
_PDF = re.compile(rb"\s*%PDF-\d|.{1,1024}?%PDF-\d\.\d\s+(%.{0,80}?\s)?\d+ \d+ obj", re.DOTALL)
_GZIP = b"\x1f\x8b\x08"
_PARQUET = re.compile(rb"PAR1[\x00-\x08\x15\x16\x19]|PARE.{0,3}\0", re.DOTALL)
_MARKUP = re.compile(r'\s*(<[!?]\w|<html|<table|\{\s*"|\[\s*[{\[])', re.IGNORECASE)
_TEXTUAL = re.compile(r"text/.*|.*[/+](json|xml)")


def identify(path: Path, name: str) -> Format:
    """The name only breaks ties, and tells what an empty or encrypted file was meant to be."""
    suffix = PurePath(name).suffix.lower()
    with path.open("rb") as file:
        head = file.read(text.SAMPLE_BYTES)
    if not head:
        return _format(_BY_SUFFIX.get(suffix, "text"))
    if head.startswith(containers.ZIP):
        kind = containers.kind_of_zip(path, head)
        return _format(kind) if kind else Format("archive", "application/zip")
    if head.startswith(containers.OLE):
        return _compound(containers.streams(path), head, suffix)
    if _PDF.match(head):
        return _format("pdf")
    if _PARQUET.match(head):
        return _format("parquet")
    if head.startswith(_GZIP):  # A short one has the NULs of UTF-16.
        return Format("archive", "application/gzip")
    encoding, media_type = text.sniff(head)
    if encoding:
        return _textual(head.decode(encoding, "replace"), suffix)
    if media_type.startswith("image/"):
        return Format("image", media_type)
    return Format("archive" if media_type in _ARCHIVES else "binary", media_type)


def _compound(streams: set[str], head: bytes, suffix: str) -> Format:
    if streams & {"workbook", "book"} or (not streams and containers.XLS_START in head):
        return _format("xls")
    if "encryptedpackage" in streams and suffix[:3] in _ENCRYPTED:
        return _format(_ENCRYPTED[suffix[:3]])
    if not streams and (kind := _BY_SUFFIX.get(suffix)) in ("xls", "xlsx", "docx", "pptx"):
        return _format(kind)
    if "worddocument" in streams:
        return Format("binary", "application/msword")
    if "powerpoint document" in streams:
        return Format("binary", "application/vnd.ms-powerpoint")
    return Format("binary", "application/x-ole-storage")


def _textual(sample: str, suffix: str) -> Format:
    named = _BY_SUFFIX.get(suffix)
    if (named or suffix in _SAYS_NOTHING) and not _MARKUP.match(sample):
        found = dialect(sample)
        if found.regular or named in ("csv", "tsv"):
            return _format("tsv" if found.separator == "\t" else "csv")
    media_type = "" if named else _media_types().get(suffix, "")
    return Format("text", media_type) if _TEXTUAL.fullmatch(media_type) else _format("text")


def _format(kind: Kind) -> Format:
    return Format(kind, EXTRACTORS[kind].media_type)


@cache
def _media_types() -> dict[str, str]:
    """Python's own table, not the machine's."""
    return {".md": "text/markdown", **mimetypes.MimeTypes().types_map[True]}

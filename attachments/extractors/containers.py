"""Look at the directory of a zip or an OLE compound file, and at nothing that it holds."""

import io
import re
import zipfile
from pathlib import Path

from turnlog.attachments.extractors.kinds import EXTRACTORS, Kind

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
XLS_START = b"\x09\x08\x10\x00\x00\x06\x05\x00"  # The first record of a BIFF8 workbook.

_DIRECTORY_BYTES = 2 * 2**20
_ODS = b"mimetype" + EXTRACTORS["ods"].media_type.encode()
_PARTS: dict[Kind, str] = {
    "docx": r"word/[^/]+\.xml|word/_rels/.+",
    "pptx": r"ppt/(presentation|slides/[^/]+)\.xml|ppt/_rels/.+",
    "xlsx": r"xl/(workbook|worksheets/[^/]+)\.xml|xl/_rels/workbook\.xml\.rels",
}
_LOCAL_HEADER = re.compile(rb"PK\x03\x04.{22}(.)\0..", re.DOTALL)


class _Rationed(io.FileIO):
    """A file that refuses to give more than a directory should take."""

    left = _DIRECTORY_BYTES

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(self.left + 1 if size is None or size < 0 else min(size, self.left + 1))
        self.left -= len(data)
        if self.left < 0:
            raise OverflowError("the directory is too long")
        return data


def kind_of_zip(path: Path, head: bytes) -> Kind | None:
    if head.startswith(_ODS, 30):
        return "ods"
    try:
        with _Rationed(path) as file, zipfile.ZipFile(file) as archive:
            names = archive.namelist()
            if "content.xml" in names and "mimetype" in names:
                with archive.open("mimetype") as declared:
                    return "ods" if b"opendocument.spreadsheet" in declared.read(100) else None
    except Exception:  # Without a directory, the first members' own headers still name them.
        found = _LOCAL_HEADER.finditer(head)
        names = [head[at.end() : at.end() + ord(at[1])].decode("latin-1") for at in found]
    listing = "\n".join(names).replace("\\", "/").lower()
    for kind, parts in _PARTS.items():
        if re.search(rf"^/?({parts})$", listing, re.MULTILINE):
            return kind
    return None


def streams(path: Path) -> set[str]:
    """The lower-case names at the top of an OLE file, or none if they cannot be read."""
    import olefile

    try:
        with _Rationed(path) as file, olefile.OleFileIO(file) as compound:
            return {entry[0].lower() for entry in compound.listdir()}
    except Exception:
        return set()

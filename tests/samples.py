"""Files and databases that several test modules make or look into."""

import base64
import hashlib
import io
import re
import sqlite3
import zipfile
from contextlib import closing, suppress

import msgpack
import openpyxl
import pyarrow.parquet
import pypdf
import zstandard
from PIL import Image
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

ODD_TEXT = 'nul\0 sep\u2028 emoji😀 bom\ufeff rtl\u202e 中文 \\u0041 "quoted" \r\n \uffff'


def picture(form="PNG", size=(8, 6), mode="RGB", color="red", **options):
    Image.new(mode, size, color).save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


def sql(home, statement, *parameters):
    """Go behind the store's back."""
    with closing(sqlite3.connect(home / "log.sqlite3", isolation_level=None)) as database:
        return database.execute(statement, parameters).fetchall()


def everything_stored(home):
    """Every file in the home, and every part of every event uncompressed."""
    found = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    for (state,) in sql(home, "SELECT state FROM events"):
        found += [zstandard.decompress(p[17:]) for p in msgpack.unpackb(state)[2] if p[0] == 2]
    return b"".join(found)


def staged(home):
    return list(home.glob("attachments/v1/staging/*"))


def workbook(rows=3, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, word in (sheets or {"Sales": "widget"}).items():
        sheet = book.create_sheet(name)
        sheet.append(["item", "amount"])
        for number in range(rows):
            sheet.append([f"{word} {number}", 10 * (number + 1)])
    return written(book.save)


def pdf(*pages, padding=0, password=None, edit=lambda writer: None):
    """Each page is given by its text. An empty one is like a page of a scan."""
    writer = pypdf.PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    for text in pages:
        page, content = writer.add_blank_page(600, 800), DecodedStreamObject()
        lines = "".join(f"({line}) Tj T* " for line in text.splitlines())
        content.set_data(f"BT /F 12 Tf 14 TL 50 750 Td {lines} ET".encode() + b" " * padding)
        page[NameObject("/Resources")] = dictionary({"/Font": {"/F": font}})
        page.replace_contents(content)
    edit(writer)
    if password:
        writer.encrypt(password, algorithm="AES-128")
    return written(writer.write)


def dictionary(entries):
    kinds = {str: NameObject, dict: dictionary}
    return DictionaryObject(
        {NameObject(k): kinds[type(v)](v) if type(v) in kinds else v for k, v in entries.items()}
    )


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet():
    return written(
        lambda file: pyarrow.parquet.write_table(pyarrow.table({"amount": [1, 2]}), file)
    )


def logged(session, event_type):
    session.refresh()
    return [entry.event for entry in session.transcript() if entry.type == event_type]


def traces(home, *contents):
    """The files of a home that hold any of these, in a name, compressed, in base64 or hashed."""
    needles = set()
    for content in contents:
        digest = hashlib.sha256(content)
        needles |= {content, digest.digest(), digest.hexdigest().encode()}
        # Base64 spells it in three ways, by where it starts.
        needles |= {base64.b64encode(b"..."[:n] + content)[4:-4] for n in range(3)}
    found = []
    for path in home.rglob("*"):
        data = path.read_bytes() if path.is_file() else b""
        seen = [str(path.relative_to(home)).encode(), data, *_frames(data)]
        if path.name == "log.sqlite3":
            seen += [text for (s,) in sql(home, "SELECT state FROM events") for text in _frames(s)]
        if any(needle in text for needle in needles for text in seen):
            found.append(str(path.relative_to(home)))
    return found


def _frames(data):
    for start in re.finditer(rb"\x28\xb5\x2f\xfd", data):
        with suppress(zstandard.ZstdError):
            yield zstandard.ZstdDecompressor().decompressobj().decompress(data[start.start() :])

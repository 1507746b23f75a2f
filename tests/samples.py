"""Files and databases that several test modules make or look into."""

import io
import sqlite3
from contextlib import closing

import msgpack
import zstandard
from PIL import Image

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

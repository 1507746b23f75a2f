"""A bundle as one web page, for a reader who has only a browser. It is written as it is read."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from turnlog.replay.bundles.bundle_audit import Sound
from turnlog.replay.html.cover import cover
from turnlog.replay.html.files import Files
from turnlog.replay.html.markup import Markup, tag
from turnlog.replay.html.sessions import Conversation, contents

_HEAD = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Record of a conversation with an AI model</title>
<style>{style}</style>
</head>
"""


def write_page(sound: Sound, out: BinaryIO) -> None:
    style = Path(__file__).with_suffix(".css").read_text("utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    out.write(_HEAD.format(digest=digest, style=style).encode())
    out.writelines(tag("body", _body(sound)))
    out.write(b"</html>\n")


def _body(sound: Sound) -> Markup:
    bundle, files = sound.bundle, Files(sound.bundle)
    yield from tag("header", cover(sound), contents(bundle))
    for span in bundle.manifest.spans:
        if span.name:
            yield from Conversation(bundle, span.name, files).section()
    yield from tag("footer", tag("p", "End of the record. ", files.shortfall()))

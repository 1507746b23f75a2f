"""HTML as a stream of bytes. A `str` is always text, so no one's words can become markup."""

import html
import re
from collections.abc import Iterable, Iterator

Markup = Iterable[bytes]
Content = str | Markup

# What would reorder the text around it, or be there unseen. Joiners stay, as scripts need them.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069"
    "\ud800-\udfff\ufeff\ufff9-\uffff\U000e0000-\U000e007f]+"
)
_SLICE = 2**14


def tag(name: str, *contents: Content, **attributes: str) -> Markup:
    """`kind` is the element's class."""
    yield opening(name, **attributes)
    for content in contents:
        yield from text(content) if isinstance(content, str) else content
    yield f"</{name}>".encode()


def opening(name: str, /, **attributes: str) -> bytes:
    spelt = "".join(
        f' {"class" if key == "kind" else key}="{html.escape(value)}"'
        for key, value in attributes.items()
    )
    return f"<{name}{spelt}>".encode()


def text(words: str) -> Markup:
    """Hidden characters are spelt out in a box, which no typed text can imitate."""
    words = words.replace("\r\n", "\n")
    for at in range(0, len(words), _SLICE):
        yield _HIDDEN.sub(_spelt, html.escape(words[at : at + _SLICE], quote=False)).encode()


def facts(rows: Iterable[tuple[str, Content]]) -> Markup:
    """A table of labels and values. A row whose value is "" is left out."""

    def cells() -> Iterator[bytes]:
        for label, value in rows:
            if value != "":
                yield from tag("tr", tag("th", label), tag("td", tag("bdi", value)))

    return tag("table", cells(), kind="facts")


def bullets(items: Iterable[Content]) -> Markup:
    return tag("ul", *(tag("li", item) for item in items))


def _spelt(found: re.Match[str]) -> str:
    return f'<span class="unseen">{" ".join(f"U+{ord(c):04X}" for c in found[0])}</span>'

"""The zip of XML parts that Office and OpenDocument files are.

Names lose their namespaces, so that Strict and Transitional OOXML read alike.
"""

import posixpath
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, iterparse, parse

from msgspec import Struct

from turnlog.attachments.extractors import containers, limits
from turnlog.attachments.extractors.failures import encrypted

# Namespaces whose names would clash with others in the same element.
_PREFIXES = {"relationships": "r:", "calcext:1.0": "calcext:"}


class Link(Struct, frozen=True):
    """`type` is the last word of the relationship's. `target` is a part, or an address."""

    type: str
    target: str


class Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {_key(member.filename): member for member in archive.infolist()}

    def __contains__(self, part: str) -> bool:
        return _key(part) in self._members

    def open(self, part: str) -> IO[bytes]:
        return self._archive.open(self._members[_key(part)])

    def root(self, part: str) -> Element:
        """A whole part. One that is absent reads as empty."""
        if part not in self:
            return Element("")
        with self.open(part) as file:
            return localised(parse(file).getroot())

    def stream(self, part: str) -> Iterator[tuple[Element, list[Element]]]:
        """Each element as it ends, with its ancestors. Clear those that have been used."""
        ancestors = list[Element]()
        with self.open(part) as file:
            for event, element in iterparse(file, ("start", "end")):
                if event == "start":
                    ancestors.append(element)
                    _localise(element)
                else:
                    yield ancestors.pop(), ancestors

    def links(self, part: str) -> dict[str, Link]:
        folder, name = posixpath.split(part)
        links = {}
        for link in self.root(posixpath.join(folder, "_rels", f"{name}.rels")):
            target = link.get("Target", "")
            if link.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join(folder, target.replace("\\", "/")))
            links[link.get("Id", "")] = Link(link.get("Type", "").rpartition("/")[2], target)
        return links

    def linked(self, part: str, *types: str) -> list[str]:
        links = self.links(part).values()
        return [link.target for link in links if link.type in types and link.target in self]

    def roots(self, part: str, *types: str) -> list[Element]:
        return [self.root(target) for target in self.linked(part, *types)]

    def main(self) -> str:
        return self.linked("", "officeDocument")[0]


@contextmanager
def opened(path: Path) -> Iterator[Package]:
    with path.open("rb") as file:
        if file.read(8) == containers.OLE and "encryptedpackage" in containers.streams(path):
            raise encrypted()
        with zipfile.ZipFile(file) as archive:
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise encrypted()
            # zipfile never gives more of a member than its declared size.
            expanded = sum(member.file_size for member in archive.infolist())
            limits.EXPANDED.check(expanded / limits.MIB)
            if expanded > limits.EXPANSION_FROM:
                limits.EXPANSION.check(expanded / path.stat().st_size)
            yield Package(archive)


def localised(root: Element) -> Element:
    for element in root.iter():
        _localise(element)
    return root


def attribute(element: Element, path: str, name: str = "val") -> str:
    """An attribute of the first element at `path`, or "" if either is absent."""
    found = element.find(path)
    return "" if found is None else found.get(name, "")


def _localise(element: Element) -> None:
    element.tag = _local(element.tag).removeprefix("r:")
    if element.keys():
        element.attrib = {_local(name): value for name, value in element.items()}


@lru_cache(4096)
def _local(name: str) -> str:
    namespace, _, local = name.rpartition("}")
    return next((p for end, p in _PREFIXES.items() if namespace.endswith(end)), "") + local


def _key(part: str) -> str:
    return unquote(part).replace("\\", "/").lstrip("/").lower()

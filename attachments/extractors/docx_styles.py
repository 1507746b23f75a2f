"""What a Word paragraph starts with: a heading's level, and a list's bullet or number."""

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from turnlog.attachments.extractors.package import Package, attribute

_HEADING = re.compile(r"heading (\d)|title", re.IGNORECASE)
_ROMAN = {
    "m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90,
    "l": 50, "xl": 40, "x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1,
}  # fmt: skip


class Styles:
    """Word stores no list numbers, and a contract refers to its clauses by them. So we count."""

    def __init__(self, package: Package, document: str) -> None:
        roots = package.roots(document, "styles", "numbering")
        self._styles, self._lists, self._schemes = (
            {found.get(key, ""): found for root in roots for found in root.iterfind(tag)}
            for tag, key in (
                ("style", "styleId"),
                ("num", "numId"),
                ("abstractNum", "abstractNumId"),
            )
        )
        self._counts = defaultdict[str, dict[int, int]](dict)
        self._begun = set[tuple[str, int]]()

    def prefix(self, paragraph: Element) -> str:
        lineage = list(self._lineage(paragraph))

        def inherited(path: str) -> str:
            return next(filter(None, (attribute(each, path) for each in lineage)), "")

        heading = _HEADING.fullmatch(inherited("name"))
        outline = int(inherited("pPr/outlineLvl") or 9)
        level = int(heading[1] or 1) if heading else (outline + 1 if outline < 9 else 0)
        depth = min(int(inherited("pPr/numPr/ilvl") or 0), 8)
        label = self._label(inherited("pPr/numPr/numId"), depth)
        start = "#" * level + " " if level else "  " * depth * bool(label)
        return start + (label and label + " ")

    def _lineage(self, paragraph: Element) -> Iterator[Element]:
        yield paragraph
        name, seen = attribute(paragraph, "pPr/pStyle"), set[str]()
        while name in self._styles and name not in seen:
            seen.add(name)
            yield self._styles[name]
            name = attribute(self._styles[name], "basedOn")

    def _label(self, list_id: str, depth: int) -> str:
        if list_id not in self._lists:
            return ""
        listed = self._lists[list_id]
        scheme_id = attribute(listed, "abstractNumId")
        holders = (self._schemes.get(scheme_id, listed), listed)
        levels = {level.get("ilvl"): level for holder in holders for level in holder.iter("lvl")}

        def setting(at: int, name: str) -> str:
            return attribute(levels[str(at)], name) if str(at) in levels else ""

        if setting(depth, "numFmt") == "bullet" or str(depth) not in levels:
            return "-"
        counts = self._counts[scheme_id]
        restart = attribute(listed, f"lvlOverride[@ilvl='{depth}']/startOverride")
        if restart and (list_id, depth) not in self._begun:
            counts[depth] = int(restart) - 1
        self._begun.add((list_id, depth))
        for at in range(9):
            first = int(setting(at, "start") or 0) if at <= depth else 0
            if at < depth:
                counts.setdefault(at, first)
            elif at == depth:
                counts[at] = counts.get(at, first - 1) + 1
            else:
                counts.pop(at, None)

        def numeral(field: re.Match[str]) -> str:
            at = int(field[1]) - 1
            return _numeral(counts.get(at, 1), setting(at, "numFmt"))

        return re.sub(r"%(\d)", numeral, setting(depth, "lvlText"))


def _numeral(count: int, form: str) -> str:
    text = ""
    if form.endswith("Letter") and 0 < count < 800:
        laps, letter = divmod(count - 1, 26)
        text = chr(ord("a") + letter) * (laps + 1)
    elif form.endswith("Roman") and 0 < count < 4000:
        for letters, worth in _ROMAN.items():
            times, count = divmod(count, worth)
            text += letters * times
    elif form != "none":
        text = f"{count:02}" if form == "decimalZero" else str(count)
    return text.upper() if form.startswith("upper") else text

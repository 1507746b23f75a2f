"""Office equations on one line. Their bare text would turn a half into 12."""

from xml.etree.ElementTree import Element

from turnlog.attachments.extractors.package import attribute

_AROUND = {
    "num": "({})/",
    "den": "({})",
    "sup": "^({})",
    "sub": "_({})",
    "lim": "_({})",
    "rad": "√({})",
    "deg": "[{}]",
    "mr": "[{}]",
}


def equation(element: Element) -> str:
    parts = [part for part in map(equation, element) if part]
    match element.tag:
        case "t":
            return element.text or ""
        case "d":
            opening = attribute(element, "dPr/begChr") or "("
            return opening + ", ".join(parts) + (attribute(element, "dPr/endChr") or ")")
        case "nary":
            return (attribute(element, "naryPr/chr") or "∫") + "".join(parts)
    text = (", " if element.tag in ("mr", "eqArr") else "").join(parts)
    return text and _AROUND.get(element.tag, "{}").format(text)

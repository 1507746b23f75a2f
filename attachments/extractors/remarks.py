"""Text that sits beside the content, such as a comment or a footer, worded alike in every kind."""


def remark(what: str, text: str, *, on: str = "", by: str = "") -> str:
    """Whole lines, or nothing if there is no text."""
    heading = " ".join(f"{what}{on and ' on '}{on}{by and ' by '}{by}".split())
    return f"[{heading}] {text.strip()}\n" if text.strip() else ""

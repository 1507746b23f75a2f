"""Wording that needs nothing else, so that the CLI can import it as it starts."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

"""Messages of about 1 KB of real prose: Python's reference manual and library docstrings."""

import ast
import itertools
import random
import sysconfig
import warnings
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

MESSAGE_CHARACTERS = 1000


@cache
def _pool() -> list[str]:
    documents = list(topics.values())
    library = Path(sysconfig.get_path("stdlib"))
    for file in sorted([*library.glob("*.py"), *library.glob("*/*.py")]):
        if file.parent.name not in ("test", "site-packages", "pydoc_data", "encodings"):
            with warnings.catch_warnings(action="ignore"):
                nodes = ast.walk(ast.parse(file.read_bytes()))
            kinds = (ast.Module, ast.ClassDef, ast.FunctionDef)
            documents += [ast.get_docstring(n) or "" for n in nodes if isinstance(n, kinds)]
    # No paragraph appears twice and none is padded, as either would flatter compression.
    paragraphs = [" ".join(p.split()) for text in documents for p in text.split("\n\n")]
    text = "\n".join(dict.fromkeys(filter(None, paragraphs)))
    starts = range(0, len(text) - MESSAGE_CHARACTERS, MESSAGE_CHARACTERS)
    pool = [text[start : start + MESSAGE_CHARACTERS] for start in starts]
    random.Random(0).shuffle(pool)
    return pool


def messages(count: int) -> list[str]:
    """The pool has about 2,000, and repeats after that."""
    return list(itertools.islice(itertools.cycle(_pool()), count))


def chinese(count: int) -> list[str]:
    """Made up, of about as many bytes: common characters, drawn by Zipf's law."""
    rng = random.Random(0)
    characters = bytes(b for a in range(0xB0, 0xD7) for z in range(0xA1, 0xFF) for b in (a, z))
    ranked = rng.sample(common := characters.decode("gb2312"), len(common))
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(ranked) + 1)))
    length = MESSAGE_CHARACTERS // 3
    return ["".join(rng.choices(ranked, cum_weights=weights, k=length)) for _ in range(count)]

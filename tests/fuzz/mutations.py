"""Small changes to sound input, which reach further into a parser than noise does."""

import json
import re
from copy import deepcopy

from tests.samples import ODD_TEXT

NUMBERS = [0, 1, 2, 3, 5, 8, -1, 255, 2**31, 2**53, 2**63 - 1, 2**64 - 1]
TEXTS = ["", " ", "x", ":", '"', "\\", "../x", "é" * 300, ODD_TEXT]
VALUES = [*NUMBERS, *TEXTS, None, True, False, 1.5, [], {}, [None], [[]], [{}], ["x"], {"x": 1}]

# JSON that `json.dumps` cannot write.
_SPELLINGS = [
    '"\\ud83d"',
    '{"\\udc00":1}',
    "NaN",
    "1e999",
    "-0.0",
    "9" * 30,
    "9" * 5000,
    '{":":"[1,2]","a":1,"a":[{"a":2}]}',
    *("[" * depth + "]" * depth for depth in (200, 450, 900, 50_000)),
    *('{"a":' * depth + "1" + "}" * depth for depth in (200, 450, 900)),
]
_BYTES = [b"\0", b"\xff", b"\xc3", b"\n", b"\r\n", b"\n\n", b"\\u", b"\xff" * 8, b"\x91" * 5000]
_BYTES += [bytes([sign]) for sign in b'"\\{}[]:,= -']


def mutated_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        size = rng.choice([1, 1, 2, 8, 64])
        match rng.randrange(9):
            case 0:
                del data[at:]
            case 1 | 2:
                del data[at : at + size]
            case 3 | 4:
                data[at:at] = data[other : other + size]
            case 5 | 6:
                data[at:at] = rng.choice(_BYTES)
            case _:
                data[at : at + size] = rng.randbytes(size)
    return bytes(data)


def mutated(rng, value, strangers=VALUES):
    """A copy in which some items are dropped, repeated or replaced."""
    root = [deepcopy(value)]
    for _ in range(rng.randint(1, 3)):
        places = list(_places(root))
        holder, key = rng.choice(places)
        donor, donated = rng.choice(places)
        match rng.randrange(8):
            case 0 if holder is not root:
                del holder[key]
            case 1 if isinstance(holder, list) and holder is not root:
                holder.insert(rng.randint(0, len(holder)), deepcopy(holder[key]))
            case 2 if isinstance(holder, dict):
                name = donated if isinstance(donated, str) else rng.choice(TEXTS)
                holder[name] = deepcopy(rng.choice(strangers))
            case 3:
                holder[key] = deepcopy(donor[donated])
            case 4 | 5 if type(holder[key]) in (int, str):
                holder[key] = rng.choice(TEXTS if isinstance(holder[key], str) else NUMBERS)
            case _:
                holder[key] = deepcopy(rng.choice(strangers))
    return root[0]


def mutated_json(rng, value):
    stand_ins = [f"<spelling {number}>" for number in range(len(_SPELLINGS))]
    text = json.dumps(
        mutated(rng, value, VALUES + stand_ins),
        separators=rng.choice([(",", ":"), (", ", ": ")]),
        ensure_ascii=rng.random() < 0.5,
    )
    return re.sub(r'"<spelling (\d+)>"', lambda found: _SPELLINGS[int(found[1])], text)


def _places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])

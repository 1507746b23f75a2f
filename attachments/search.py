"""Ranked search over chosen texts.

Each text has one SQLite FTS5 file, which is named for its digest and never changes once made. A
search opens only the files that it is asked about, and takes its statistics from those alone. So
no other text can show through, and deleting a text's files leaves no trace of it.
"""

import hashlib
import heapq
import math
import os
import re
import sqlite3
import tempfile
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import TextIO

from msgspec import Struct

from turnlog import disk
from turnlog.errors import InvalidArgumentError, StorageError, TurnlogError

PASSAGE_CHARACTERS = 1000
QUERY_WORDS = 200
"""Only this many count. In scripts without spaces, each character is a word."""

_FORMAT = 1
_SEALED = 1_000_000_000
"""The modification time of every finished file. Whatever writes to one gives itself away."""

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA temp_store = MEMORY;
    CREATE TABLE recipe (recipe TEXT);
    CREATE TABLE passages (id INTEGER PRIMARY KEY, place TEXT, excerpt TEXT);
    CREATE VIRTUAL TABLE words USING fts5(
        body, content = '', tokenize = "porter unicode61 categories 'L* N* M*'"
    );
"""

# Thai and Lao, Myanmar, Khmer, kana, Han and Hangul, where spaces do not show what a word is.
_UNSPACED = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    r"\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]+"
)
# Soft hyphens, accents, Hebrew and Arabic vowel marks, and variation selectors.
_IGNORED = re.compile(r"[\xad\u0300-\u036f\u0591-\u05bd\u0640\u064b-\u065f\ufe00-\ufe0f]")
_PLAIN_LETTERS = {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i"}
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "a about an and are as at be by did do does for from how i in is it me of on or s "
        "that the this to was were what when where which who why with",
    )
)
_UP_TO_A_BREAK = re.compile(r".*[\s,;\u3001\u3002\uff0c]", re.DOTALL)


class SearchIndexError(TurnlogError):
    """A text could not be indexed, or its index is gone. Add it again, then search again."""

    code = "SEARCH_NOT_READY"
    retryable = True


class Hit(Struct, frozen=True):
    text_id: str
    place: str
    excerpt: str


class SearchIndex:
    """Threads and processes may share a folder, and it may be deleted at any time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()

    def add(self, text_id: str, text: Path, mark: re.Pattern[str] | None) -> None:
        """Index a UTF-8 file, unless that has been done.

        `mark` matches the whole of each line that starts a section, and its group 1 is the place.
        """
        recipe = repr((_FORMAT, mark and (mark.pattern, mark.flags)))
        if self._holds(text_id, recipe):
            return
        with _not_ready("the text could not be indexed"), self._lock(text_id):
            if self._holds(text_id, recipe):
                return
            with text.open("rb") as raw:
                if text_id != f"sha256:{hashlib.file_digest(raw, 'sha256').hexdigest()}":
                    raise SearchIndexError(f"the text to index does not match {text_id}")
            with self._draft(text_id) as draft, text.open(encoding="utf-8", errors="replace") as f:
                _write(draft, recipe, _passages(f, mark))

    def search(self, text_ids: Sequence[str], query: str, limit: int) -> list[Hit]:
        """The best passages of these texts, best first. Each text must have been added."""
        texts, phrases = list(dict.fromkeys(text_ids)), _phrases(query)
        total = 0
        matches: dict[str, list[tuple[int, int, float]]] = defaultdict(list)
        for number, text_id in enumerate(texts):
            with self._reading(text_id) as database:
                (count,) = database.execute("SELECT ifnull(max(id), 0) FROM passages").fetchone()
                total += count
                for phrase in phrases:
                    matches[phrase] += _matches(database, phrase, number, count)
        scores: dict[tuple[int, int], float] = defaultdict(float)
        for phrase, found in matches.items():
            rarity = math.log(1 + (total - len(found) + 0.5) / (len(found) + 0.5))
            for number, passage, strength in found:
                scores[number, passage] += phrases[phrase] * rarity * strength
        best = heapq.nsmallest(limit, scores, key=lambda key: (-round(scores[key], 9), key))
        return [self._hit(texts[number], passage) for number, passage in best]

    def remove(self, text_id: str) -> None:
        """Delete all that is held of one text, including what a crash left unfinished."""
        for file in self._folder.glob(f"{self._file(text_id).stem}.*"):
            disk.remove(file)

    def texts(self) -> set[str]:
        """The ids of those that anything is held of."""
        return {f"sha256:{file.name[:64]}" for file in self._folder.glob("[0-9a-f]" * 64 + ".*")}

    def _file(self, text_id: str) -> Path:
        if not re.fullmatch(r"sha256:[0-9a-f]{64}", text_id):
            raise InvalidArgumentError(f"{text_id!r} is not the id of a text")
        return self._folder / f"{text_id.removeprefix('sha256:')}.sqlite"

    def _lock(self, text_id: str) -> AbstractContextManager[None]:
        """Texts share 256 locks, so that no lock's name gives a text away."""
        disk.make_folder(self._folder)
        return disk.locked(self._folder / f"{self._file(text_id).name[:2]}.lock")

    def _holds(self, text_id: str, recipe: str) -> bool:
        with suppress(SearchIndexError), self._reading(text_id) as database:
            return database.execute("SELECT recipe FROM recipe").fetchall() == [(recipe,)]
        return False

    def _hit(self, text_id: str, passage: int) -> Hit:
        with self._reading(text_id) as database:
            rows = database.execute("SELECT place, excerpt FROM passages WHERE id = ?", [passage])
            if (row := rows.fetchone()) is None:
                raise sqlite3.DatabaseError("a passage is missing")
            return Hit(text_id, *row)

    @contextmanager
    def _draft(self, text_id: str) -> Iterator[Path]:
        """A private file, which becomes the text's index if all goes well."""
        file = self._file(text_id)
        for abandoned in self._folder.glob(f"{file.stem}.*.draft"):
            abandoned.unlink(missing_ok=True)
        descriptor, name = tempfile.mkstemp(".draft", f"{file.stem}.", self._folder)
        try:
            yield Path(name)
            os.utime(descriptor, (_SEALED, _SEALED))
            os.fsync(descriptor)
            Path(name).replace(file)
        finally:
            os.close(descriptor)
            Path(name).unlink(missing_ok=True)

    @contextmanager
    def _reading(self, text_id: str) -> Iterator[sqlite3.Connection]:
        """A file that proves to be damaged is deleted, so that the next `add` makes it again."""
        file = self._file(text_id)
        with _not_ready("a text's index is missing or damaged"):
            try:
                if file.stat().st_mtime != _SEALED:
                    raise sqlite3.DatabaseError("it was altered")
                address = f"{file.as_uri()}?mode=ro&immutable=1"
                with closing(sqlite3.connect(address, uri=True)) as database:
                    yield database
            except sqlite3.Error:
                file.unlink(missing_ok=True)
                raise


@contextmanager
def _not_ready(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error, StorageError) as error:
        # Models read this message, so it leaves out the paths that these errors carry.
        root = error.__cause__ or error
        cause = getattr(root, "strerror", None) or root
        raise SearchIndexError(f"search is not ready: {what} ({cause})") from error


def _write(file: Path, recipe: str, passages: Iterator[tuple[str, str, str]]) -> None:
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True)) as database:
        database.executescript(_SCHEMA)
        database.execute("INSERT INTO recipe VALUES (?)", [recipe])
        for number, (section, lines, excerpt) in enumerate(passages, 1):
            place, words = section or lines, _folded(f"{section}\n{excerpt}")
            database.execute("INSERT INTO passages VALUES (?, ?, ?)", [number, place, excerpt])
            database.execute("INSERT INTO words (rowid, body) VALUES (?, ?)", [number, words])
        database.commit()


def _passages(text: TextIO, mark: re.Pattern[str] | None) -> Iterator[tuple[str, str, str]]:
    """The section, the range of lines and the text of each passage."""
    section, held, first = "", "", 1

    def take(size: int) -> Iterator[tuple[str, str, str]]:
        nonlocal held, first
        taken, held = held[:size], held[size:]
        if excerpt := taken.rstrip().lstrip("\n"):
            start = first + len(taken) - len(taken.lstrip("\n"))
            end = start + excerpt.count("\n")
            yield section, f"Lines {start}-{end}" if end > start else f"Line {start}", excerpt
        first += taken.count("\n")

    at_line_start = True
    while piece := text.readline(4 * PASSAGE_CHARACTERS):
        if mark and at_line_start and (found := mark.fullmatch(piece.removesuffix("\n"))):
            yield from take(len(held))
            section, first = found[1], first + 1
        else:
            held += piece
            # The slack keeps the last few words of a section from being a passage by themselves.
            while len(held) > PASSAGE_CHARACTERS * 1.25:
                yield from take(_break_in(held))
        at_line_start = piece.endswith("\n")
    yield from take(len(held))


def _break_in(text: str) -> int:
    """Where a passage should end: after a paragraph, a line, a sentence or at least a word."""
    shortest = PASSAGE_CHARACTERS * 2 // 3
    for ending in ("\n\n", "\n", ". "):
        if (at := text.rfind(ending, shortest, PASSAGE_CHARACTERS)) >= 0:
            return at + len(ending)
    found = _UP_TO_A_BREAK.match(text, shortest, PASSAGE_CHARACTERS)
    return found.end() if found else PASSAGE_CHARACTERS


def _folded(text: str) -> str:
    """Without case, accents or width, and with each character of an unspaced script apart."""
    if text.isascii():
        return text.lower()
    text = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, plain in _PLAIN_LETTERS.items():
        text = text.replace(letter, plain)
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", unicodedata.normalize("NFC", text))


def _phrases(query: str) -> dict[str, float]:
    """The weight of each word and each pair of neighbours. None holds any FTS5 syntax."""
    kept = (c if unicodedata.category(c)[0] in "LNM" else " " for c in _folded(query))
    words = "".join(kept).split()[:QUERY_WORDS]
    common = frozenset[str]() if _COMMON.issuperset(words) else _COMMON
    weights = {w: 0.0 if w in common else 0.3 if _UNSPACED.match(w) else 1.0 for w in words}
    for left, right in pairwise(words):
        # Two unspaced characters are often one word. Elsewhere, being neighbours is a bonus.
        one_word = _UNSPACED.fullmatch(left + right)
        weights[f"{left} {right}"] = 1.0 if one_word else (weights[left] * weights[right] + 0.1) / 2
    return {
        phrase: weight
        for phrase, weight in weights.items()
        if not common.issuperset(phrase.split())
    }


def _matches(
    database: sqlite3.Connection, phrase: str, number: int, passages: int
) -> list[tuple[int, int, float]]:
    """The text's `number`, each passage with the phrase, and BM25's factor for its frequency.

    FTS5 multiplies that factor by the phrase's rarity in this one text, which is divided out here.
    """
    select = "SELECT rowid, bm25(words) FROM words WHERE words MATCH ?"
    rows = database.execute(select, [f'"{phrase}"']).fetchall()
    odds = (passages - len(rows) + 0.5) / (len(rows) + 0.5)
    rarity = math.log(odds) if odds > 1 else 1e-6
    return [(number, passage, -score / rarity) for passage, score in rows]

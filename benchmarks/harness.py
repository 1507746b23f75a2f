"""Timing, scratch folders, and the sessions that several benchmarks share."""

import gc
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.texts import messages
from turnlog import AssistantMessage, Session, Store, TurnEnded, Usage

BASE_URL = "https://api.openai.com/v1"


@dataclass
class Row:
    path: str
    ours: str
    other: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = True

    def __iter__(self) -> Iterator[str]:
        target = self.target + ("" if self.met else " (missed)")
        return iter([self.path, self.ours, self.other, self.ratio, target])


def faster(path: str, ours: float, other: float, target: float = 0) -> Row:
    """Both are in seconds."""
    ratio, wanted = other / ours, f"{target}x" if target else ""
    return Row(path, duration(ours), duration(other), f"{ratio:.1f}x", wanted, ratio >= target)


def within(path: str, ours: float, other: float, limit: float, show=None) -> Row:
    show, ratio = show or duration, ours / other
    return Row(path, show(ours), show(other), f"{ratio:.2f}", f"at most {limit}", ratio <= limit)


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds:.0e} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.2f} MB"


def timed(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """The measures take turns, so that a slow spell of the machine falls on all of them."""
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results, strict=True)]


@contextmanager
def scratch() -> Iterator[Path]:
    """Under TMPDIR, which must be on a real disk for syncs to cost what they should."""
    with tempfile.TemporaryDirectory(prefix="turnlog-bench-") as folder:
        yield Path(folder)


def converse(session: Session, texts: list[str]) -> None:
    """Log whole turns, with the events that the runtime would write."""
    session.configure(model="gpt-5.6-luna", base_url=BASE_URL)
    for question, answer in zip(texts[::2], texts[1::2], strict=True):
        session.say(question)
        tokens = len(session.log_request().body) // 4
        reply = AssistantMessage(
            AssistantMessage.of(answer).blocks, usage=Usage(tokens, 250, tokens)
        )
        session.append(reply, TurnEnded())


def build(home: Path, count: int) -> None:
    """A closed store whose session `s` has `count` messages, and a request for each turn."""
    with Store(home) as store:
        converse(store.session("s"), messages(count))


def items(texts: list[str]) -> list[dict[str, str]]:
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]

"""Large stores, made quickly: turns are appended in batches, with one request for each batch."""

from itertools import cycle, islice

from benchmarks.harness import BASE_URL
from benchmarks.texts import messages
from turnlog import AssistantMessage, Session, TurnEnded, UserMessage

BATCH = 100
COMPACT_EVERY = 1000
"""Both are in events."""


def turns():
    """The events of one turn after another, without end."""
    texts = messages(2000)
    for question, answer in cycle(zip(texts[::2], texts[1::2], strict=True)):
        yield UserMessage.of(question), AssistantMessage.of(answer), TurnEnded()


def grow(session: Session, events: int, source) -> None:
    """To within a turn of this many events, taken from `turns()`."""
    session.configure(model="gpt-5.6-luna", base_url=BASE_URL)
    compacted = session.version
    while (room := min(events - session.version, BATCH)) >= 4:
        if session.version - compacted >= COMPACT_EVERY:
            session.context.compact(session.context.cut(20_000), "A summary.", "benchmark")
            compacted = session.version
        batch = [event for turn in islice(source, (room - 1) // 3) for event in turn]
        session.append(*batch[:-2])
        session.log_request()
        session.append(*batch[-2:])


def fill(store, sessions: int, events: int) -> None:
    """Sessions `s0`, `s1` and so on, with about `events` among them."""
    source = turns()
    for number in range(sessions):
        grow(store.session(f"s{number}"), events // sessions, source)

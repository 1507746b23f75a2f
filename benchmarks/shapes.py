"""Stores of several shapes. Each has a session `s`, whose last two requests are its longest."""

import io
import random

from PIL import Image

from benchmarks.harness import converse
from benchmarks.texts import chinese, messages
from turnlog import AssistantMessage, ToolCall, ToolResult, UserMessage


def tiny(store):
    converse(store.session("s"), messages(10))


def long(store):
    """It logs one request in every hundred turns, to keep its building short."""
    texts, session = messages(20_000), store.session("s")
    for start in range(0, len(texts), 200):
        batch = enumerate(texts[start : start + 198])
        session.append(*((UserMessage, AssistantMessage)[i % 2].of(text) for i, text in batch))
        converse(session, texts[start + 198 : start + 200])


def many(store):
    texts = messages(8000)
    for number in range(2000):
        converse(store.session(f"s{number or ''}"), texts[4 * number : 4 * number + 4])


def results(store):
    texts, session = messages(20_000), store.session("s")
    converse(session, texts[:2])
    for number in range(100):
        session.append(AssistantMessage.of(ToolCall(f"c{number}", "fetch")))
        session.append(ToolResult.of(f"c{number}", "\n".join(texts[200 * number :][:200])))
        session.log_request()
    session.append(AssistantMessage.of("Done."))


def in_chinese(store):
    converse(store.session("s"), chinese(2000))


def images(store):
    rng, session = random.Random(0), store.session("s")
    converse(session, messages(2))
    for number in range(200):
        Image.frombytes("RGB", (128, 128), rng.randbytes(3 * 128**2)).save(
            png := io.BytesIO(), "PNG"
        )
        session.say("And this?", [store.attach(png.getvalue(), f"{number}.png")])
        session.log_request()
        session.append(AssistantMessage.of("Noise."))


def forks(store):
    texts, session = messages(2000), store.session("root")
    for depth in range(1, 201):
        session = store.fork(session.name, "s" if depth == 200 else None)
        converse(session, texts[10 * depth - 10 : 10 * depth])


SHAPES = {
    "10 messages": tiny,
    "20,000 messages": long,
    "2,000 short sessions": many,
    "100 tool results of 200 KB": results,
    "2,000 in Chinese": in_chinese,
    "200 images": images,
    "200 forks deep": forks,
}

"""Opening a session of 100,000 events in the page, against one of 100.

The time runs from navigation until the last reply is shown. Each round starts a new host, so the
session is not in its memory.
"""

import shutil
from functools import partial

from playwright.sync_api import sync_playwright

from benchmarks.harness import medians, scratch, within
from benchmarks.host import TOKEN, host
from benchmarks.texts import messages
from turnlog import AssistantMessage, Store, TurnEnded, UserMessage

_SHOWN_AT = "document.querySelector('.assistant') && performance.now()"


def build(store, events):
    session, texts = store.session(str(events)), messages(66)
    session.configure(model="m")
    turns = [
        event
        for question, answer in zip(texts[::2], texts[1::2], strict=True)
        for event in (UserMessage.of(question), AssistantMessage.of(answer), TurnEnded())
    ]
    while session.version < events:
        session.append(*turns)


def open_in_page(browser, home, events):
    with host(home) as (_, port), browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{port}/#token={TOKEN}&session={events}")
        return page.wait_for_function(f"() => {_SHOWN_AT}").json_value() / 1000


def run():
    with scratch() as home, sync_playwright() as playwright:
        with Store(home) as store:
            for events in (100_000, 100):
                build(store, events)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opens = [partial(open_in_page, browser, home, events) for events in (100_000, 100)]
        yield within("The page opens 100,000 events, against 100", *medians(5, *opens), 2)

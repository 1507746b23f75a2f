import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.page.tab import Tab
from tests.provider import held


@pytest.fixture(scope="package")
def browser():
    """It ends with this folder, and Playwright's event loop with it."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium on PATH")
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, serve):
    """Starts a host, and opens its session `s`. An uncaught error in the page fails the test."""
    contexts, errors = [], []

    def visit(*words, **options):
        host = serve(*words)
        host.http.post("/api/sessions", json={"id": "s"})
        contexts.append(browser.new_context(**{"locale": "en-US", **options}))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.goto(f"{host.link}&session=s")
        page.wait_for_selector("textarea")
        return Tab(page, host)

    yield visit
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def tab(visit):
    return visit()


@pytest.fixture
def gate(gate, provider):
    """The first reply stops half way until this is set."""
    provider.script = [held(gate, "**First** half", " done")]
    return gate

import hashlib
import html
import io
import os
import re
import shutil
import tracemalloc

import pypdf
import pytest
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from tests.formats import Say, use
from tests.samples import picture, workbook
from turnlog import (
    Agent,
    AssistantMessage,
    Model,
    ToolCall,
    ToolResult,
    TurnEnded,
    Usage,
    UserMessage,
    read,
    subagent,
)
from turnlog.replay.bundles.bundle_audit import sound_bundle
from turnlog.replay.html.page import write_page
from turnlog.sessions.blocks import ImageBlock

MARKUP = "</div></td></title><script>document.title='run'</script><img src=x><h1 id=\"planted\">"
HIDDEN = "pay \u202e001\u202c \u2067 \u200f \0 \x1b \U000e0041"


@pytest.fixture
def report(store, tmp_path):
    """Exports a session, and gives its page's path."""

    def report(name="s", *, pinned=False):
        key = store.export(name, tmp_path / "bundle").key
        path = tmp_path / "report.html"
        checked = sound_bundle(tmp_path / "bundle", key if pinned else None)
        with checked as sound, path.open("wb") as out:
            write_page(sound, out)
        return path

    return report


@pytest.fixture
def tab():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page(offline=True)


def words(path):
    body = path.read_text().partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def turn(session, question, answer="An answer.", attach=()):
    version = session.say(question, attach)
    body = session.log_request().body
    reply = replace(AssistantMessage.of(answer), usage=Usage(100, 20, 7))
    session.append(reply, TurnEnded())
    return version, body


def test_it_opens_with_the_signer_the_checks_and_the_limits(store, session, report):
    turn(session, "A question.")
    cover = words(report()).partition("A question.")[0]
    assert "The signer is not established." in cover
    assert store.checkpoint().key in cover
    assert "1 requests rebuild to their digests" in cover
    assert "What it does not prove" in cover
    assert "turnlog verify --bundle BUNDLE --key KEY" in cover
    pinned = words(report(pinned=True))
    assert "The signer is established." in pinned
    assert "not established" not in pinned


def test_it_gives_settings_requests_files_and_usage(store, session, report):
    session.configure(system="Be terse.", options={"temperature": 0.5})
    _, body = turn(session, "Sum it.", attach=[store.attach(book := workbook(), "sales.xlsx")])
    turn(session, "Again.")
    page = words(report())
    assert 'Options {"temperature":0.5}' in page
    assert "System prompt Be terse." in page
    assert f"sales.xlsx {len(book):,} bytes, SHA-256 {hashlib.sha256(book).hexdigest()}" in page
    assert re.search(r"sales.xlsx \(\w+\): text, by the \w+ policy", page)
    sent = rf"Request 1 event \d+ · \S+ \S+ UTC {len(body):,} bytes to \S+ SHA-256 (\w+)"
    assert re.search(sent, page)[1] == hashlib.sha256(body).hexdigest()
    assert "Requests 2 Tokens in 200 Of those, cached 14 Tokens out 40" in page


def test_times_are_in_utc_and_the_command_makes_the_same_page_again(session, cli, tmp_path):
    turn(session, "A question.")
    bundle, first, second = (tmp_path / name for name in ("b", "1.html", "2.html"))
    cli("export", "s", "-o", bundle, "--report", first, env={"TZ": "XXX-9"})
    cli("report", bundle, "-o", second, env={"TZ": "XXX+5"})
    assert first.read_bytes() == second.read_bytes()
    assert f"{next(session.transcript()).time:%Y-%m-%d %H:%M:%S} UTC" in words(first)


def test_a_subagent_has_its_own_section_without_what_it_inherits(store, provider, report):
    provider.script = [use("subagent", task="Look.", inherit=True), Say("Found."), Say("Done.")]
    agent = Agent(Model("m", provider.url), tools=[read, subagent])
    agent.run_sync(store.session("s"), "Delegate this.")
    parent, child = words(report()).split("Session s.1 It is a subagent of s .")
    assert re.search(r"\[call \S+\] subagent \{.*Tool result .*Found\.", parent)
    assert "Delegate this." in parent
    assert "Delegate this." not in child
    assert "are shown under s , and not repeated here" in child
    assert "Found." in child


def test_a_fork_shows_what_it_inherits_and_no_more(store, session, report):
    turn(session, "Shared words.")
    turn(store.fork("s", "f"), "Own words.")
    turn(session, "Later words.")
    page = words(report("f"))
    assert re.search("It inherits events 1 to 6 .*Shared words.*Own words", page)
    assert "Later words." not in page


def test_erased_content_reads_as_erased_with_who_when_and_why(store, session, report):
    version, body = turn(session, "A secret.", attach=[store.attach(picture(), "face.png")])
    store.erase("s", messages=[version], by="Dana", reason="ticket 4711")
    page = words(path := report())
    for trace in ("A secret.", "face.png", "<img", hashlib.sha256(body).hexdigest()):
        assert trace not in path.read_text()
    erasure = re.search(r"Erasure event (\d+) .* Who Dana When \S+ \S+ UTC Why ticket 4711", page)
    assert re.search(rf"User event {version} · \S+ \S+ UTC Erased, .*? event {erasure[1]} ", page)
    assert "SHA-256 erased" in page
    assert "by Dana on" in page.partition("How to read")[0]


@pytest.mark.parametrize(("limit", "value"), [("IMAGES", 2), ("IMAGE_BYTES", 200)])
def test_images_are_shown_once_and_a_cut_is_stated(
    store, session, report, monkeypatch, limit, value
):
    monkeypatch.setattr(f"turnlog.replay.html.files.{limit}", value)
    images = [store.attach(picture(color=c), f"{c}.png") for c in ("red", "green", "blue")]
    session.say("Three.", images)
    session.say("The first again.", images[:1])
    page = words(path := report())
    assert path.read_text().count('src="data:image/png;base64,') == 2
    assert re.search("blue.png .* This image is not shown, as this page has no room", page)
    assert "This image is shown above." in page
    assert page.endswith("Not shown, but in the bundle: 1 image.")


def test_a_stated_media_type_is_not_believed(store, session, report):
    file = store.attach(b"<svg xmlns='http://www.w3.org/2000/svg'/>", "a.svg", as_file=True)
    kept = file.attachment_id
    for claim in ("image/svg+xml", "image/png"):
        session.append(UserMessage.of(ImageBlock("a.png", file.bytes, kept, claim, 1, 1, kept)))
    path = report()
    assert "<img" not in path.read_text()
    assert words(path).count("it is not a PNG, JPEG, GIF or WebP file") == 2


def test_memory_does_not_grow_with_the_session(store, session, tmp_path):
    session.say("A large file.", [store.attach(os.urandom(2**24), "large.bin")])
    for _ in range(20):
        session.append(*[UserMessage.of("word " * 400)] * 500)
    store.export("s", tmp_path / "bundle")
    with sound_bundle(tmp_path / "bundle") as sound, (tmp_path / "page").open("wb") as out:
        tracemalloc.start()
        try:
            write_page(sound, out)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert peak < 2e6 < 20e6 < out.tell()


def test_in_a_browser_hostile_text_stays_text_and_nothing_is_fetched(store, report, tab):
    hostile, name = MARKUP + HIDDEN, "<i>&amp;'"
    session = store.session(name)
    session.configure(model=hostile, system=hostile, options={hostile: hostile})
    files = [store.attach(picture(), "<b onclick=x>.png"), store.attach(b"x", "<u>.txt")]
    session.say(hostile, files)
    session.log_request()
    session.append(AssistantMessage.of(hostile, ToolCall(hostile, hostile, hostile)))
    session.append(ToolResult.of(hostile, hostile), TurnEnded())
    store.erase(name, messages=[session.say("x" * 5000)], by=MARKUP, reason=hostile)
    store.session(name).say("y" * 5000)
    fetched, complaints = [], []
    tab.on("request", lambda request: fetched.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.goto((path := report(name)).as_uri())

    assert [url for url in fetched if not url.startswith("data:")] == [path.as_uri()]
    assert complaints == []
    assert tab.locator("script, #planted, i, b, u, [onclick]").count() == 0
    assert tab.locator("h1").inner_text() == f"Record of session {name}"
    spelt = "pay U+202E001U+202C U+2067 U+200F U+0000 U+001B U+E0041"
    for speaker in ("user", "model", "tool"):
        assert tab.locator(f".{speaker} .text").first.inner_text() == MARKUP + spelt
    assert not {*HIDDEN} & {*path.read_text()} - {*"pay 01"}
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth)") == [8]
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert tab.evaluate(
        "[...document.links].every(link => document.getElementById(link.hash.slice(1)))"
    )


def test_its_policy_stops_a_script_that_got_in(session, report, tab):
    path = report()
    path.write_text(path.read_text().replace("<body>", "<body><script>window.ran = 1</script>"))
    tab.goto(path.as_uri())
    assert tab.locator("script").count() == 1
    assert tab.evaluate("window.ran") is None


def test_a_message_longer_than_a_sheet_prints_whole(session, report, tab):
    turn(session, "\n".join(f"line{number}." for number in range(300)))
    tab.goto(report().as_uri())
    printed = "".join(page.extract_text() for page in pypdf.PdfReader(io.BytesIO(tab.pdf())).pages)
    assert re.findall(r"line(\d+)\.", printed) == [*map(str, range(300))]
    assert "End of the record." in printed

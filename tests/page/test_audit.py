import hashlib
from typing import get_args

from playwright.sync_api import expect

from tests.samples import pdf, picture, workbook, zipped
from turnlog import AssistantMessage, TurnEnded, errors
from turnlog.attachments.extractors import ExtractionError
from turnlog.attachments.search import SearchIndexError
from turnlog.sessions.readings import Obstacle


def test_previews_suit_each_type_and_downloads_are_the_originals(tab):
    files = {
        "a.png": (picture(), "img[src*=inline]"),
        "b.pdf": (pdf("Rain"), "iframe, pre:text('Rain')"),
        "c.xlsx": (workbook(Sales="widget", Costs="bolt"), "td:text('widget 1')"),
        "d.html": (b"<p>Words</p>", "pre:text('Words')"),
        "d.svg": (b"<svg><text>Drawn</text></svg>", "pre:text('<text>Drawn')"),
        "e.bin": (zipped({"x": b"\0"}), ":text('Preview not available')"),
    }
    tab.ask("Keep", {name: content for name, (content, _) in files.items()})
    tab.page.reload()
    for name, (content, shown) in files.items():
        tab.press(f"Preview {name}")
        expect(tab.find("dialog").locator(shown)).to_be_visible()
        with tab.page.expect_download() as download:
            tab.find("dialog a").click()
        assert download.value.path().read_bytes() == content
        tab.press("Close")


def test_the_trajectory_shows_files_requests_usage_and_verify_and_forks(tab, provider):
    tab.ask("One", {"a.csv": b"a,b\n1,2\n", "b.txt": b"words"})
    tab.ask("Two")
    tab.page.get_by_role("link", name="Trajectory").click()
    expect(tab.find("[data-type='user/message'] .badge")).to_have_text(["2 files"])
    expect(tab.find(".files .badge")).to_have_text(["Code tool", "As text"])
    expect(tab.find(".files tbody")).to_contain_text("Ruled out “Sent directly”: this type")
    expect(tab.find(".turn")).to_have_count(2)
    expect(tab.find(".usage")).to_contain_text("40% of input was cached")
    tab.press("Verify")
    expect(tab.find(".verdict")).to_contain_text("Verified up to event")
    tab.find("[data-type='request/sent']").last.click()
    expect(tab.find(".diff .badge")).to_have_text("Extends it, so the cache holds")
    expect(tab.find(".bytes dl")).to_contain_text(hashlib.sha256(provider.bodies[1]).hexdigest())
    assert tab.find(".bytes pre").text_content().encode() == provider.bodies[1]
    tab.find("[data-type='turn/end']").first.click()
    tab.press("Fork from here")
    expect(tab.find(".bubble")).to_have_text(["One"])
    expect(tab.find(".sessions [aria-current]")).to_contain_text("Fork of s")


def test_older_events_load_only_when_asked_for(tab, store):
    session = store.session("long")
    session.configure(model="m")
    for number in range(60):
        session.say(f"Question {number}")
        session.log_request()
        session.append(AssistantMessage.of("Answer"), TurnEnded())
    tab.switch_to("long")
    expect(tab.find(".bubble")).to_have_count(25)
    expect(tab.find(".bubble").last).to_be_in_viewport()
    tab.press("Show earlier events")
    expect(tab.find(".bubble")).to_have_text([f"Question {number}" for number in range(60)])


def test_every_error_code_and_obstacle_has_words_in_both_languages(tab):
    kinds = [*vars(errors).values(), ExtractionError, SearchIndexError]
    codes = {kind.code for kind in kinds if hasattr(kind, "code")}
    for language in ("en", "zh"):
        terms = tab.page.evaluate(f"import('/page/words/{language}.js').then((m) => m.terms)")
        assert codes - set(terms["error"]) == set()
        assert set(get_args(Obstacle)) == set(terms["obstacle"])


def test_a_withdrawal_leaves_later_requests_and_breaks_the_prefix(tab, provider):
    tab.ask("Private words")
    tab.ask("Read", {"a.txt": b"private file"})
    tab.page.get_by_role("link", name="Trajectory").click()
    tab.find(".files").get_by_role("button", name="Withdraw").click()
    tab.page.keyboard.type("Wrong file")
    tab.page.keyboard.press("Enter")
    expect(tab.find("dialog")).to_have_count(0)
    tab.find("[data-type='user/message']").first.click()
    tab.find(".inspector").get_by_role("button", name="Withdraw").click()
    tab.find("dialog").get_by_role("button", name="Withdraw").click()
    expect(tab.find("[data-type='context/withdrawn']")).to_have_count(2)
    tab.page.get_by_role("link", name="Chat").click()
    expect(tab.find(".assistant")).to_have_count(2)
    tab.ask("Again")
    expect(tab.find(".note").first).to_contain_text("view was changed: Wrong file")
    expect(tab.find(".shortfall")).to_have_text(
        ["Withdrawn. The model no longer sees this message.", "a.txt · The model cannot read it"]
    )
    assert [body.lower().count(b"private") for body in provider.bodies] == [1, 2, 0]
    tab.page.get_by_role("link", name="Trajectory").click()
    expect(tab.find(".files tbody")).to_contain_text("it was withdrawn")
    tab.find("[data-type='request/sent']").last.click()
    expect(tab.find(".diff .badge")).to_have_text("Breaks the cached prefix")
    expect(tab.find(".diff dl")).to_contain_text("context/withdrawn")
    expect(tab.find(".diff del")).to_contain_text("Private words")


def test_a_failed_verify_names_what_is_damaged(tab, home):
    tab.ask("Keep", {"a.txt": b"words"})
    digest = hashlib.sha256(b"words").hexdigest()
    for path in [path for path in home.rglob(f"*{digest}*") if path.is_file()]:
        path.unlink()
    tab.page.get_by_role("link", name="Trajectory").click()
    tab.press("Verify")
    expect(tab.find(".verdict.error")).to_have_text("2 checks failed")
    expect(tab.find(".faults li").first).to_contain_text(digest)

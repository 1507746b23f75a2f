import pytest
from playwright.sync_api import expect

from tests.samples import traces
from turnlog import Store

MARKER = "zebra-7f3a91-marker"


def open_trajectory(tab, name="Trajectory"):
    tab.page.get_by_role("link", name=name).click()


def confirm(tab):
    go = tab.find("dialog .primary")
    expect(go).to_be_disabled()
    tab.find("dialog").get_by_role("checkbox").check()
    go.click()
    expect(tab.find("dialog")).to_have_count(0)


def downloaded(tab, label):
    with tab.page.expect_download() as download:
        tab.press(label)
    return download.value


def test_a_bundle_and_a_checkpoint_download_and_verify(tab, store, tmp_path):
    tab.ask("One", {"a.txt": b"words"})
    open_trajectory(tab)
    waiting = tab.hold("**/exports")
    with tab.page.expect_download() as download:
        tab.press("Export")
        expect(tab.find(".custody progress")).to_be_visible()
        tab.until(lambda: waiting)
        waiting[0].continue_()
    assert download.value.suggested_filename == "s.turnlog"
    key = tab.find(".key code").text_content()
    with Store(tmp_path / "elsewhere") as elsewhere:
        assert elsewhere.import_bundle(download.value.path(), key=key).session == "s"
    checkpoint = downloaded(tab, "Checkpoint").path().read_bytes()
    assert store.verify(checkpoint=checkpoint, key=key).signature.established
    tab.press("Whole store")
    expect(tab.find(".remarks")).to_contain_text(f"signed by {key}, which is not pinned")


def test_a_hold_is_marked_and_blocks_erasure_until_it_is_released(tab):
    open_trajectory(tab)
    tab.press("Hold")
    tab.page.get_by_label("Your name").fill("Legal")
    tab.page.get_by_label("Reason").fill("Case 7")
    tab.find("dialog .primary").click()
    expect(tab.find(".hold")).to_contain_text("Held by Legal")
    for place in (".top", ".sessions"):
        expect(tab.find(place).get_by_text("Held")).to_be_visible()
    tab.press("Erase session")
    expect(tab.find("dialog .notice")).to_contain_text("Case 7")
    tab.press("Close")
    tab.press("Release")
    tab.find("dialog .primary").click()
    for place in (".top", ".sessions", ".custody"):
        expect(tab.find(place).get_by_text("Held")).to_be_hidden()


def test_a_file_and_a_message_are_previewed_confirmed_and_marked(tab, home):
    tab.ask("Read", {f"{MARKER}.txt": f"file {MARKER}".encode()})
    tab.ask(f"Words {MARKER}")
    open_trajectory(tab)
    tab.find(".files").get_by_role("button", name="Erase").click()
    expect(tab.find(".goes")).to_contain_text("2 requests will read as erased")
    expect(tab.find(".goes")).to_contain_text(f"{MARKER}.txt")
    expect(tab.find(".stays")).to_contain_text("the model’s replies")  # noqa: RUF001
    tab.page.get_by_label("Reason").fill("Ticket 1")
    confirm(tab)
    expect(tab.find("[data-type='audit/erased']")).to_contain_text("Ticket 1")
    tab.find("[data-type='user/message']").last.click()
    tab.find(".inspector").get_by_role("button", name="Erase").click()
    confirm(tab)
    expect(tab.find("[data-type='audit/erased']")).to_have_count(2)
    expect(tab.find("[data-type='user/message'] .badge")).to_have_text(["Erased"] * 2)
    tab.find("[data-type='request/sent']").last.click()
    expect(tab.find(".inspector")).to_contain_text("carried something that was erased")
    tab.press("Verify")
    expect(tab.find(".remarks")).to_contain_text("Ticket 1")
    assert MARKER not in tab.page.content()
    assert traces(home, MARKER.encode()) == []

    open_trajectory(tab, "Chat")
    expect(tab.find(".erased .bubble").last).to_have_text("[This message was erased.]")
    tab.ask("Again")
    open_trajectory(tab)
    tab.find("[data-type='request/sent']").last.click()
    expect(tab.find(".diff")).to_contain_text("cannot be compared")


def test_what_another_process_erases_leaves_the_page_and_its_open_preview(visit, cli):
    tab = visit(locale="zh-CN")
    tab.ask("Read", {"a.txt": MARKER.encode()})
    tab.input.fill("A draft")
    tab.find(".card").click()
    expect(tab.find("dialog")).to_contain_text(MARKER)
    cli("erase", "s", "--file", "a.txt", "--yes")
    expect(tab.find(".erased .bubble")).to_contain_text("一个附件已被擦除")
    expect(tab.input).to_have_value("A draft")
    assert MARKER not in tab.page.content()


@pytest.mark.parametrize("by", ["page", "cli"])
def test_an_erased_session_leaves_the_page_with_its_name_and_its_draft(tab, home, cli, by):
    tab.switch_to(MARKER)
    tab.ask(f"Words {MARKER}")
    tab.input.fill(f"Draft {MARKER}")
    if by == "cli":
        cli("erase", MARKER, "--yes")
    else:
        open_trajectory(tab)
        tab.press("Erase session")
        expect(tab.find(".goes")).to_contain_text(f"All of session {MARKER}")
        confirm(tab)
    expect(tab.find(".gate")).to_have_text("This session was erased.")
    expect(tab.find(".sessions a")).to_have_count(1)
    assert MARKER not in tab.page.content() + tab.page.url
    assert traces(home, MARKER.encode()) == []
    tab.switch_to(MARKER)
    expect(tab.input).to_have_value("")


@pytest.mark.parametrize("name_reused", [True, False])
def test_a_page_that_was_cut_off_learns_of_the_erasure(tab, serve, store, name_reused):
    tab.ask(f"Words {MARKER}")
    tab.host.process.kill()
    tab.host.process.wait()
    store.erase("s")
    if name_reused:
        store.start("s")
    serve(port=tab.host.url.rpartition(":")[2])
    expect(tab.find(".gate")).to_have_text("This session was erased.")

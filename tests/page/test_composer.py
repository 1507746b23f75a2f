import re

import pytest
from playwright.sync_api import expect

from tests.page.tab import size
from tests.samples import picture, staged


def test_the_rail_keeps_order_and_sizes_and_the_chat_wraps_them_to_the_right(tab):
    names = ["a.txt", "b.png", "c.csv", "d.txt", "e.txt"]
    tab.attach({n: picture() if n == "b.png" else n.encode() * 300 for n in names})
    expect(tab.find(".rail [data-state=ready]")).to_have_count(5)
    cards = tab.find(".rail .face > *").all()
    assert [card.get_attribute("title") for card in cards] == names
    assert [size(card) for card in cards[:2]] == [(240, 64), (64, 64)]
    assert len({card.bounding_box()["y"] for card in cards}) == 1
    expect(cards[0]).to_have_css("border-radius", "16px")
    expect(cards[0].locator("svg")).to_have_css("color", "rgb(47, 95, 216)")
    expect(cards[0]).to_have_text("a.txtTXT · 1.5 kB")
    tab.ask("Look")
    boxes = [card.bounding_box() for card in tab.find(".flow > *").all()]
    assert [box["width"] for box in boxes] == [240, 64, 240, 240, 240]
    assert boxes[0]["y"] == boxes[2]["y"] < boxes[4]["y"]
    assert boxes[2]["x"] == boxes[4]["x"]
    tab.ask("And this", {"wide.png": picture(size=(900, 600))})
    assert size(tab.find(".large")) == (360, 240)


def test_a_card_is_removed_by_hover_or_by_keyboard(tab):
    tab.attach({"a.txt": b"a", "b.txt": b"b"})
    expect(tab.find(".rail [data-state=ready]")).to_have_count(2)
    expect(tab.find(".remove").first).to_have_css("opacity", "0")
    tab.find(".card").first.hover()
    expect(tab.find(".remove").first).to_have_css("opacity", "1")
    tab.press("Remove a.txt")
    expect(tab.find(".rail .name")).to_have_text(["b.txt"])
    tab.page.keyboard.press("Delete")
    expect(tab.find(".rail li")).to_have_count(0)
    expect(tab.input).to_be_focused()


def test_every_way_to_attach_a_file_gives_the_same_request(tab, provider, cli, tmp_path):
    (file := tmp_path / "notes.txt").write_bytes(content := "rain, 雨\n".encode())
    tab.ask("Read", {file.name: content})
    for how in ("drop", "paste"):
        tab.switch_to(how)
        tab.hand_over(how, file.name, content)
        tab.ask("Read")
    tab.switch_to("api")
    staged = tab.host.http.post("/api/sessions/api/uploads?name=notes.txt", content=content)
    message = {"text": "Read", "receipts": [staged.json()["receipt"]]}
    tab.host.http.post("/api/sessions/api/messages", json=message)
    expect(tab.find(".assistant")).to_have_text("ok")
    cli("run", "Read", "--attach", file, "--base-url", provider.url)
    assert provider.bodies == [provider.bodies[0]] * 5
    assert b"notes.txt" in provider.bodies[0]


def test_a_dropped_or_pasted_file_is_a_tile_or_a_card_by_its_type(tab):
    held = tab.hold("**/uploads?*")
    for how in ("drop", "paste"):
        tab.hand_over(how, f"{how}.png", picture())
        tab.hand_over(how, f"{how}.pdf", b"%PDF")
    expect(tab.find(".rail .face > *")).to_have_class(["tile", "card"] * 2)
    tab.until(lambda: len(held) == 2)


@pytest.mark.parametrize(("words", "limit"), [((), 2), (("--upload-concurrency", 1), 1)])
def test_uploads_go_in_order_in_workers_and_outlive_the_view(visit, provider, words, limit):
    tab = visit(*words)
    held = tab.hold("**/uploads?*")
    tab.attach({f"{name}.txt": name.encode() for name in "abcd"})
    tab.until(lambda: len(held) == len(tab.page.workers) == limit)
    expect(tab.find("[data-state=waiting]")).to_have_count(4 - limit)
    tab.press("Remove c.txt")
    tab.press("Remove a.txt")
    tab.until(lambda: len(held) == limit + 1)
    tab.send("Both")
    expect(tab.page.get_by_text("Sends when the uploads finish")).to_be_visible()
    tab.switch_to("other")
    expect(tab.find(".rail li")).to_have_count(0)
    next(route for route in held if route.request.url.endswith("b.txt")).continue_()
    tab.until(lambda: len(held) == 3)
    tab.switch_to("s")
    expect(tab.find("[data-state=ready] .name")).to_have_text(["b.txt"])
    assert provider.bodies == []
    assert held[2].request.url.endswith("d.txt")
    held[2].continue_()
    expect(tab.find(".user:not(.echo) .name")).to_have_text(["b.txt", "d.txt"])


def test_a_broken_upload_can_be_tried_again(tab):
    tab.page.context.route("**/uploads?*", lambda route: route.abort(), times=1)
    tab.attach({"a.txt": b"abc"})
    expect(tab.find(".rail small")).to_have_text("The upload broke off.")
    tab.press("Upload a.txt again")
    expect(tab.find("[data-state=ready] progress")).to_have_attribute("value", "3")


def test_a_refused_photo_is_named_and_holds_the_message_back(tab, provider):
    tab.attach({"a.txt": b"a", "holiday.png": b"not a picture"})
    expect(tab.find("[data-state=failed]")).to_have_text(
        "holiday.pngThe image is damaged or too large."
    )
    tab.send("Look")
    expect(tab.find(".notice small")).to_have_text("holiday.png")
    expect(tab.input).to_have_value("Look")
    assert provider.bodies == []


def test_an_echo_shows_at_once_gives_the_draft_back_on_failure_and_retires_once(tab):
    held = tab.hold("**/messages")
    tab.attach({"a.txt": b"a"})
    tab.send("Hello")
    expect(tab.find(".echo .bubble")).to_have_text("Hello")
    tab.until(lambda: held)
    held[0].abort()
    expect(tab.find(".notice")).to_have_text("The host cannot be reached.")
    expect(tab.input).to_have_value("Hello")
    expect(tab.find(".rail .name")).to_have_text(["a.txt"])
    tab.input.press("Enter")
    tab.until(lambda: len(held) == 2)
    assert held[1].request.post_data == held[0].request.post_data
    held[1].continue_()
    expect(tab.find(".assistant")).to_have_text("ok")
    expect(tab.find(".bubble")).to_have_text(["Hello"])
    expect(tab.find(".echo, .dock li")).to_have_count(0)


def test_the_menu_submits_nothing_and_a_refused_command_keeps_everything(tab):
    tab.attach({"a.txt": b"a"})
    tab.send("/comp")
    expect(tab.input).to_have_value("/compact ")
    expect(tab.find(".notice")).to_have_count(0)
    tab.input.press("Enter")
    expect(tab.find(".notice strong")).to_have_text("The command was refused. Nothing changed.")
    expect(tab.input).to_have_value("/compact ")
    expect(tab.find(".rail .name")).to_have_text(["a.txt"])
    tab.ask("//compact")
    expect(tab.find(".bubble")).to_have_text("/compact")


def test_removing_a_card_aborts_its_transfer_at_the_host(tab, home):
    network = tab.page.context.new_cdp_session(tab.page)
    network.send("Network.enable")
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 2**19}
    network.send("Network.emulateNetworkConditions", slow)
    tab.attach({"big.bin": bytes(2**24)})
    tab.until(lambda: staged(home))
    expect(tab.find(".rail small")).to_have_text(re.compile(r"BIN · 16.8 MB · [1-9]\d?%"))
    tab.press("Remove big.bin")
    tab.until(lambda: not staged(home))
    assert [path for path in (home / "attachments").rglob("*") if path.is_file()] == []
    assert tab.host.http.get("/api/sessions/s").json()["version"] == 1


def test_files_whose_receipts_are_spent_are_uploaded_again(tab):
    tab.attach({"a.txt": b"rain"})
    expect(tab.find("[data-state=ready]")).to_have_count(1)
    receipt = tab.host.http.get("/api/sessions/s/events").json()[-1]["event"]["receipt"]
    tab.host.http.post("/api/sessions/s/messages", json={"text": "Other", "receipts": [receipt]})
    expect(tab.find(".assistant")).to_have_text("ok")
    tab.send("Mine")
    expect(tab.find(".notice strong")).to_contain_text("are being uploaded again")
    expect(tab.input).to_have_value("Mine")
    tab.input.press("Enter")
    expect(tab.find(".assistant")).to_have_text(["ok", "ok"])
    expect(tab.find(".bubble")).to_have_text(["Other", "Mine"])
    expect(tab.find(".user .name")).to_have_text(["a.txt", "a.txt"])
    expect(tab.find(".notice, .rail li")).to_have_count(0)

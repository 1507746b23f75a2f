from playwright.sync_api import expect

from tests.formats import Say, refusal, use
from tests.provider import Provider
from tests.samples import pdf, picture


def test_the_model_reads_an_upload_and_answers_with_no_key(visit):
    tab = visit("--demo")
    tab.ask("What is this?", {"rain.txt": b"March: 112 mm\n"})
    expect(tab.find(".call .state")).to_have_text("Done")
    tab.find(".call summary").click()
    expect(tab.find(".call .fields")).to_contain_text("March: 112 mm")


def test_a_reply_streams_while_the_dock_removes_and_steers(tab, gate, provider):
    tab.send("Begin")
    expect(tab.find(".streaming strong")).to_have_text("First")
    tab.send("Unwanted")
    tab.attach({"a.png": picture(), "b.txt": b"b"})
    tab.send("Wanted")
    expect(tab.find(".dock .compact > *")).to_have_count(2)
    expect(tab.find(".dock .compact > *").first).to_have_attribute("title", "a.png")
    tab.press("Remove from the queue")
    expect(tab.find(".dock .gist")).to_have_text(["Wanted"])
    tab.press("Steer")
    expect(tab.find(".dock .badge")).to_have_text(["Next step"])
    gate.set()
    expect(tab.find(".assistant")).to_have_text(["First half done", "ok"])
    expect(tab.find(".bubble")).to_have_text(["Begin", "Wanted"])
    assert b"Unwanted" not in provider.bodies[-1]


def test_stop_ends_the_turn_and_keeps_its_text(tab, gate):
    tab.send("Begin")
    expect(tab.find(".streaming")).to_be_visible()
    tab.press("Stop")
    expect(tab.find(".note").last).to_have_text("The turn was stopped")
    expect(tab.find(".assistant")).to_have_text(["First half"])


def test_markdown_is_drawn_but_loads_no_image_and_runs_no_script(tab, provider):
    with Provider() as other:
        text = "# Title\n1. *one*\n   - `two`\n\n| a | b |\n|--|-:|\n| 1 | 2 |\n\n> said\n\n"
        text += f"```py\nx = 1\n```\n![pic]({other.url}/p.png) [x](javascript:void(0)) <b>hi</b>"
        provider.script = [Say(text)]
        tab.ask("Show")
    drawn = {"h2": "Title", "ol em": "one", "ol ul code": "two", "td .align-right": "2"}
    for selector, content in {**drawn, "blockquote": "said", "pre": "x = 1", "a": "pic"}.items():
        expect(tab.find(f".prose {selector}")).to_have_text([content])
    expect(tab.find(".prose > p")).to_have_text("pic x <b>hi</b>")
    expect(tab.find(".prose img")).to_have_count(0)


def test_a_call_waits_to_be_denied_or_allowed(visit, provider):
    tab = visit("--ask", "read")
    provider.script = [use("read", path="one"), use("read", path="two")]
    tab.send("Read")
    tab.find(".approval input").fill("not that one")
    tab.press("Deny")
    expect(tab.find(".approval pre")).to_have_text("two")
    tab.press("Allow")
    expect(tab.find(".assistant")).to_have_text("ok")
    expect(tab.find(".state")).to_have_text(["Denied", "Failed"])
    assert b"not that one" in provider.bodies[-1]


def test_plan_and_goal_show_and_can_be_ended(tab, provider):
    tab.send("/plan ")
    tab.press("Leave")
    expect(tab.find(".bar.plan")).to_have_count(0)
    provider.script = [Say("Shipped. [goal: done]")]
    tab.send("/goal Ship it")
    expect(tab.find(".bar.goal")).to_contain_text("Ship itDone")
    tab.press("Clear")
    expect(tab.find(".bar.goal")).to_have_count(0)


def test_a_child_session_takes_no_attachments(visit, provider):
    tab = visit("--tools", "subagent")
    provider.script = [use("subagent", task="Help")]
    tab.ask("Delegate")
    tab.page.get_by_text("Subagent s.1 started").click()
    expect(tab.find("button:has(.icon-attach)")).to_be_disabled()
    for how in ("drop", "paste"):
        tab.hand_over(how, "a.txt", b"a")
    tab.input.fill("x")
    expect(tab.find("button.primary")).to_be_enabled()
    expect(tab.find(".rail li")).to_have_count(0)


def test_chinese_and_dark_at_phone_width(visit, provider):
    tab = visit(locale="zh-CN", color_scheme="dark", viewport={"width": 360, "height": 700})
    provider.script = [refusal("bad key", 401)]
    tab.attach({"a.txt": b"a", "b.txt": b"b"})
    tab.send("你好")
    expect(tab.find(".notice strong")).to_have_text("模型提供方未能回复。")
    expect(tab.find("body")).to_have_css("background-color", "rgb(23, 24, 28)")
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 360
    tab.press("会话")
    tab.press("切换浅色与深色")
    expect(tab.find("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    tab.press("English")
    expect(tab.input).to_have_attribute("aria-label", "Message")


def test_the_token_leaves_the_address_and_is_asked_for_when_refused(tab):
    assert tab.page.url == f"{tab.host.url}/#session=s"
    tab.page.goto(f"{tab.host.url}/#token=wrong&session=s")
    expect(tab.find(".notice")).to_have_text("That token was not accepted.")
    tab.page.get_by_label("Access token").fill(tab.host.token)
    tab.page.keyboard.press("Enter")
    expect(tab.find("h1")).to_have_text("s")


def test_the_page_carries_on_after_the_host_restarts(tab, serve):
    tab.ask("Before")
    tab.host.process.kill()
    expect(tab.page.get_by_text("Reconnecting…")).to_be_visible()
    tab.host.process.wait()
    serve(port=tab.host.url.rpartition(":")[2])
    tab.ask("After")
    expect(tab.find(".bubble")).to_have_text(["Before", "After"])


def test_a_turn_that_nobody_runs_can_be_resumed(tab, store, provider):
    session = store.session("left")
    session.configure(model="m", base_url=provider.url)
    session.say("Question")
    tab.switch_to("left")
    expect(tab.find(".stalled")).to_be_visible()
    expect(tab.find(".stalled")).to_contain_text("This turn has not finished.")
    tab.press("Resume")
    expect(tab.find(".assistant")).to_have_text("ok")
    expect(tab.find(".stalled")).to_have_count(0)
    assert provider.messages[-1]["content"] == "Question"


def test_the_docks_attachments_fit_at_phone_width(visit, gate):
    tab = visit(viewport={"width": 375, "height": 620})
    tab.send("Begin")
    expect(tab.find(".streaming")).to_be_visible()
    tab.attach({"a.png": picture(), "quarterly report, final.txt": b"b"})
    tab.send("Next")
    expect(tab.find(".dock li:has(.icon-close) .card")).to_be_in_viewport(ratio=0.99)


def test_a_photo_that_the_model_is_not_shown_is_named(tab, provider, home):
    provider.script = [refusal("Could not process image")]
    tab.ask("Look", {"holiday.png": picture(), "a.txt": b"words"})
    expect(tab.find(".shortfall")).to_have_count(1)
    expect(tab.find(".shortfall")).to_contain_text(
        "holiday.png · Not sent directly: the provider refused it"
    )
    (home / "config.toml").write_text('profile = "text-only"')
    tab.switch_to("blind")
    tab.ask("Look", {"chart.png": picture(), "a.pdf": pdf("words")})
    expect(tab.find(".shortfall")).to_have_count(1)
    expect(tab.find(".shortfall")).to_contain_text(
        "chart.png · Not sent directly: this type is not supported"
    )


def test_a_search_that_is_not_ready_is_explained_in_the_readers_language(visit, provider, home):
    tab = visit("--tools", "search", locale="zh-CN")
    (home / "search").write_text("in the way")
    provider.script = [use("search", query="rain")]
    tab.ask("Find", {"a.txt": b"rain"})
    tab.find(".call summary").click()
    expect(tab.find(".call .notice")).to_contain_text("暂时无法搜索")

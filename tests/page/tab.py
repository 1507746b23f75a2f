"""What a person does in the page."""

import mimetypes

from playwright.sync_api import expect

_HAND_OVER = """(input, [how, name, type, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name, { type }));
  const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
  input.dispatchEvent(new (how === "paste" ? ClipboardEvent : DragEvent)(how, options));
}"""


def _media_type(name):
    return mimetypes.guess_type(name)[0] or "application/octet-stream"


def size(locator):
    box = locator.bounding_box()
    return box["width"], box["height"]


class Tab:
    def __init__(self, page, host):
        self.page, self.host, self.find = page, host, page.locator
        self.input = page.locator("textarea")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def attach(self, files):
        with self.page.expect_file_chooser() as chooser:
            self.find("button:has(.icon-attach)").click()
        chooser.value.set_files(
            [{"name": n, "mimeType": _media_type(n), "buffer": b} for n, b in files.items()]
        )

    def hand_over(self, how, name, content):
        """By "drop" or by "paste"."""
        self.input.evaluate(_HAND_OVER, [how, name, _media_type(name), list(content)])

    def send(self, text):
        self.input.fill(text)
        self.input.press("Enter")

    def ask(self, text, files=None):
        """Send, and wait for the reply."""
        replies = self.find(".assistant:not(.streaming)")
        before = replies.count()
        if files:
            self.attach(files)
        self.send(text)
        expect(replies).to_have_count(before + 1)
        expect(self.find(".icon-stop")).to_be_hidden()

    def switch_to(self, session):
        self.host.http.post("/api/sessions", json={"id": session})
        self.page.goto(f"{self.host.url}/#session={session}")
        expect(self.find("h1")).to_have_text(session)

    def hold(self, pattern):
        """The matching requests, which wait in this list until the test lets them go."""
        held = []
        self.page.context.route(pattern, lambda route: held.append(route))
        return held

    def until(self, condition):
        for _ in range(750):
            if condition():
                return
            self.page.wait_for_timeout(20)
        raise AssertionError("it never happened")

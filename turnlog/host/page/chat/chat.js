/** @import {Command} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
/** @import {Row} from "../ui/dom.js" */
import { composer } from "../composer/composer.js";
import { acceptDrops } from "../composer/drops.js";
import { markdown } from "../markdown/blocks.js";
import { button } from "../ui/controls.js";
import { element, reconcile } from "../ui/dom.js";
import { t } from "../words/language.js";
import { userMessage } from "./bubbles.js";
import { dock, echoedFiles } from "./dock.js";
import { messageRows } from "./messages.js";
import { modeRows, promptRows } from "./standing.js";

/** @param {Session} session @param {Command[]} commands @param {AbortSignal} signal */
export function chat(session, commands, signal) {
  const { draft } = session;
  const thread = element("div", { class: "thread column" });
  const scroller = element(
    "div",
    { class: "scroller", role: "log", "aria-label": t("chat"), tabindex: 0 },
    thread,
  );
  const modes = element("div", { class: "modes" });
  const streamed = element("article", { class: "assistant streaming prose", "aria-busy": "true" });
  let shown = "";

  /** Blocks that have not changed stay, so that text can be selected while more arrives. */
  function drawReply() {
    if (shown === session.reply.text) return;
    shown = session.reply.text;
    const blocks = markdown(shown);
    const differing = blocks.findIndex(
      (block, index) => !block.isEqualNode(streamed.children[index]),
    );
    const kept = differing < 0 ? blocks.length : differing;
    while (streamed.children.length > kept) streamed.lastElementChild?.remove();
    streamed.append(...blocks.slice(kept));
  }

  function draw() {
    drawReply();
    const echoes = draft.echoes.filter((echo) => echo.place === "chat");
    /** @type {Row[]} */
    const rows = messageRows(session);
    for (const echo of echoes) {
      rows.push([echo.id, () => userMessage(session, echo.text, echoedFiles(echo), "echo")]);
    }
    if (shown) rows.push(["reply", () => streamed]);
    else if (session.running || echoes.length) rows.push(["working", working]);
    if (session.hasOlder)
      rows.unshift(["older", () => button(t("older"), () => session.loadOlder(), "button older")]);
    rows.push(...promptRows(session));
    reconcile(thread, rows.length ? rows : [["welcome", welcome]]);
    reconcile(modes, modeRows(session));
  }

  session.watch(draw, signal);
  let echoes = draft.echoes;
  draft.watch(() => {
    if (draft.echoes === echoes) return;
    const sent = draft.echoes.length > echoes.length;
    echoes = draft.echoes;
    draw();
    if (sent) scroller.scrollTop = 0; // It scrolls from the bottom up.
  }, signal);

  const foot = element(
    "div",
    { class: "foot column" },
    modes,
    dock(session, signal),
    composer(session, commands, signal),
  );
  const view = element("section", { class: "chat" }, scroller, foot);
  acceptDrops(view, session, signal);
  return view;
}

function working() {
  return element("p", { class: "working" }, t("working"));
}

function welcome() {
  return element(
    "div",
    { class: "welcome" },
    element("h2", {}, t("welcome")),
    element("p", {}, t("welcomeHelp")),
  );
}

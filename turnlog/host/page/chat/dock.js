// The messages that wait for their turn.

/** @import {Attachment, Submitted} from "../api/types.js" */
/** @import {Echo} from "../state/draft.js" */
/** @import {Session} from "../state/session.js" */
/** @import {Child, Row} from "../ui/dom.js" */
import { attachmentsOf, textOf } from "../api/blocks.js";
import { call } from "../api/client.js";
import { attachmentRow } from "../attachments/cards.js";
import { button, iconButton } from "../ui/controls.js";
import { element, reconcile } from "../ui/dom.js";
import { t, term } from "../words/language.js";

/** @param {Echo} echo */
export function echoedFiles(echo) {
  return echo.uploads.flatMap(({ staged }) => (staged ? [staged.block] : []));
}

/** @param {Session} session @param {AbortSignal} signal */
export function dock(session, signal) {
  const list = element("ol", { class: "dock", "aria-label": t("queue") });

  /** @param {string} mode @param {string} text @param {Attachment[]} files @param {...Child} controls */
  function item(mode, text, files, ...controls) {
    const content = [
      text && element("span", { class: "gist", title: text }, text),
      attachmentRow(session, files, "compact"),
    ];
    const badge = element("span", { class: "badge" }, term("mode", mode));
    return element(
      "li",
      { class: "bar" },
      badge,
      element("div", { class: "waiting" }, content),
      controls,
    );
  }

  /** @param {Submitted} message */
  function logged({ id, blocks, mode = "queue" }) {
    const path = `queue/${encodeURIComponent(id)}`;
    const steer = button(t("steer"), () => session.post(`${path}/steer`), "button quiet");
    steer.title = t("steerHelp");
    const remove = iconButton("close", t("removeMessage"), () =>
      call("DELETE", `${session.path}/${path}`),
    );
    return item(mode, textOf(blocks), attachmentsOf(blocks), mode !== "steer" && steer, remove);
  }

  function draw() {
    const { echoes } = session.draft;
    /** @type {Row[]} */
    const rows = session.inbox
      .filter(({ id }) => !echoes.some((echo) => echo.id === id))
      .map((message) => [`${message.id} ${message.mode ?? "queue"}`, () => logged(message)]);
    for (const echo of echoes.filter(({ place }) => place === "dock")) {
      rows.push([echo.id, () => item(echo.mode, echo.text, echoedFiles(echo))]);
    }
    reconcile(list, rows);
  }

  session.watch(draw, signal);
  session.draft.watch(draw, signal);
  return list;
}

// The things that a conversation is drawn with.

/** @import {Attachment} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
/** @import {Child} from "../ui/dom.js" */
import { attachmentRow } from "../attachments/cards.js";
import { markdown } from "../markdown/blocks.js";
import { copyButton } from "../ui/controls.js";
import { element } from "../ui/dom.js";

/** @param {...Child} content */
export const note = (...content) => element("p", { class: "note" }, content);

/** Under a message that the model does not see in full. @param {string} words */
export const caveat = (words) => element("p", { class: "shortfall" }, words);

/** @param {Session} session @param {string} text @param {Attachment[]} files */
export function userMessage(session, text, files, look = "") {
  const bubble = text && element("p", { class: "bubble" }, text);
  return element(
    "article",
    { class: `user ${look}` },
    attachmentRow(session, files, "flow"),
    bubble,
  );
}

/** @param {string} text */
export function assistantMessage(text) {
  const prose = element("div", { class: "prose" }, markdown(text));
  return element("article", { class: "assistant" }, prose, copyButton(text));
}

/** @import {Child} from "./dom.js" */
import { t } from "../words/language.js";
import { iconButton } from "./controls.js";
import { element } from "./dom.js";

/** Show a modal dialog. Escape, its button or a press outside it closes it.
 * @param {string} title @param {string} look @param {Child} body @param {Child} [action] */
export function openDialog(title, look, body, action) {
  const close = iconButton("close", t("close"), () => dialog.close());
  const head = element("header", {}, element("h2", {}, title), action, close);
  const dialog = element("dialog", { class: look, "aria-label": title }, head, body);
  dialog.onclose = () => dialog.remove();
  dialog.onmousedown = (event) => void (event.target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

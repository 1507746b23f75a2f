/** @import {Icon} from "./icons.js" */
/** @import {Child} from "./dom.js" */
import { t } from "../words/language.js";
import { element, fill } from "./dom.js";
import { toast } from "./failures.js";
import { icon } from "./icons.js";

/** While its action runs, it ignores presses. If the action fails, the user is told.
 * @param {Child | Child[]} label @param {() => unknown} action @param {string} [look] */
export function button(label, action, look = "button") {
  const node = element("button", { type: "button", class: look }, label);
  node.onclick = async () => {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(error);
    }
    node.ariaBusy = null;
  };
  return node;
}

/** @param {Icon} name @param {string} label @param {() => unknown} action @param {string} [look] */
export function iconButton(name, label, action, look = "") {
  const node = button(icon(name), action, `icon-button ${look}`);
  node.title = node.ariaLabel = label;
  return node;
}

/** @param {string} text */
export function copyButton(text) {
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    fill(node, icon("check"));
    setTimeout(() => fill(node, icon("copy")), 1500);
  };
  const node = iconButton("copy", t("copy"), copy, "copy");
  node.hidden = !navigator.clipboard;
  return node;
}

/** Buttons that choose what is shown below them.
 * @param {[label: string, make: () => Child | Child[]][]} panes */
export function switcher(panes) {
  const pane = element("div", { class: "pane" });
  const buttons = panes.map(([label], index) => button(label, () => show(index), ""));
  /** @param {number} chosen */
  function show(chosen) {
    buttons.forEach((node, index) => (node.ariaPressed = String(index === chosen)));
    fill(pane, panes[chosen][1]());
  }
  show(0);
  return element(
    "div",
    { class: "switcher" },
    element("div", { class: "segments" }, buttons),
    pane,
  );
}

/** @param {string} text */
export function codeBlock(text) {
  return element("pre", { class: "verbatim", tabindex: 0 }, text);
}

/** @param {Child[]} heads @param {(Child | Child[])[][]} rows */
export function table(heads, rows) {
  const head = element(
    "tr",
    {},
    heads.map((cell) => element("th", { scope: "col" }, cell)),
  );
  const body = rows.map((row) =>
    element(
      "tr",
      {},
      row.map((cell) => element("td", {}, cell)),
    ),
  );
  const grid = element("table", {}, element("thead", {}, head), element("tbody", {}, body));
  return element("div", { class: "table", tabindex: 0 }, grid);
}

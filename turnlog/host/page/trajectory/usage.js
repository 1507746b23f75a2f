// Tokens and cache hits, a bar for each turn.

/** @import {Entry} from "../api/types.js" */
import { button } from "../ui/controls.js";
import { element } from "../ui/dom.js";
import { t } from "../words/language.js";

/** @typedef {{version: number, input: number, cached: number, output: number}} Turn */

const PARTS = /** @type {const} */ (["cached", "fresh", "output"]);

/** @param {Entry[]} entries */
export function turnsOf(entries) {
  /** @type {Turn[]} */
  const turns = [];
  let ended = true;
  for (const { version, type, event, said = [] } of entries) {
    if (type === "turn/end" || said.some(({ role }) => role === "user")) ended = true;
    const usage = event.usage ?? said[0]?.usage;
    if (!usage) continue;
    if (ended) turns.push({ version, input: 0, cached: 0, output: 0 });
    ended = false;
    for (const count of /** @type {const} */ (["input", "cached", "output"])) {
      turns[turns.length - 1][count] += usage[count] ?? 0;
    }
  }
  return turns;
}

/** @param {Turn[]} turns @param {boolean} partial @param {(version: number) => void} select */
export function usageChart(turns, partial, select) {
  const title = element("h2", {}, t("tokens"));
  if (!turns.length)
    return element("div", {}, title, element("p", { class: "hint" }, t("noUsage")));
  const peak = turns.reduce((most, turn) => Math.max(most, turn.input + turn.output), 1);
  /** @param {"input" | "cached"} count */
  const total = (count) => turns.reduce((sum, turn) => sum + turn[count], 0);
  const rate = t("cacheRate", {
    percent: Math.round((100 * total("cached")) / (total("input") || 1)),
  });

  const bars = turns.map((turn) => {
    const counts = { ...turn, fresh: Math.max(0, turn.input - turn.cached) };
    const parts = PARTS.map((part) => {
      const node = element("span", { class: part });
      node.style.height = `${(100 * counts[part]) / peak}%`;
      return node;
    });
    const bar = button(parts, () => select(turn.version), "turn");
    bar.title = bar.ariaLabel = t("turnUsage", turn);
    return bar;
  });
  const axis = element(
    "div",
    { class: "axis" },
    [peak, 0].map((n) => element("small", {}, n.toLocaleString())),
  );
  const keys = PARTS.map((part) => element("small", {}, element("i", { class: part }), t(part)));
  return element(
    "div",
    {},
    element("header", {}, title, element("small", {}, rate)),
    element("div", { class: "plot" }, axis, element("div", { class: "turns" }, bars)),
    element("div", { class: "legend" }, keys, partial && element("small", {}, t("latestOnly"))),
  );
}

// Markdown, as models write it. HTML in it is only ever text.

import { codeBlock, copyButton, table } from "../ui/controls.js";
import { element } from "../ui/dom.js";
import { inline } from "./inline.js";

const MAX_DEPTH = 12;
const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)])(?: +|$)/;
const TASK = /^\[([ xX])\] /;
const HEADINGS = /** @type {const} */ (["h2", "h3", "h4", "h5", "h6", "h6"]);

/** A reader gives the block that starts at line `at` and the line after it, or nothing.
 * @typedef {(lines: string[], at: number, depth: number) => [Element, number] | null} Reader */

/** @param {string} text */
export function markdown(text) {
  return blocks(text.split(/\r?\n/), 0);
}

/** @param {string[]} lines @param {number} depth @returns {Element[]} */
function blocks(lines, depth) {
  const readers =
    depth < MAX_DEPTH ? [fenced, heading, rule, quote, list, grid, paragraph] : [paragraph];
  const nodes = [];
  for (let at = 0; (at = until(lines, at, (line) => !!line.trim())) < lines.length;) {
    for (const read of readers) {
      const found = read(lines, at, depth);
      if (!found) continue;
      nodes.push(found[0]);
      at = found[1];
      break;
    }
  }
  return nodes;
}

/** @param {string[]} lines @param {number} at @param {(line: string, at: number) => boolean} stops */
function until(lines, at, stops) {
  while (at < lines.length && !stops(lines[at], at)) at++;
  return at;
}

/** @param {string} line */
const indent = (line) => line.length - line.trimStart().length;

/** @param {string} line @param {number} width */
const outdent = (line, width) => line.slice(Math.min(width, indent(line)));

/** A fence that is still open, as it is while a reply streams, runs to the end. @type {Reader} */
function fenced(lines, at) {
  const [, margin, fence, language] = FENCE.exec(lines[at]) ?? [];
  if (!fence) return null;
  const closing = new RegExp(`^ *${fence}+ *$`);
  const end = until(lines, at + 1, (line) => closing.test(line));
  const code = lines
    .slice(at + 1, end)
    .map((line) => outdent(line, margin.length))
    .join("\n");
  const caption = element("figcaption", {}, element("span", {}, language), copyButton(code));
  return [element("figure", { class: "code" }, caption, codeBlock(code)), end + 1];
}

/** @type {Reader} */
function heading(lines, at) {
  const found = HEADING.exec(lines[at]);
  return found && [element(HEADINGS[found[1].length - 1], {}, inline(found[2])), at + 1];
}

/** @type {Reader} */
function rule(lines, at) {
  return RULE.test(lines[at]) ? [element("hr"), at + 1] : null;
}

/** @type {Reader} */
function quote(lines, at, depth) {
  const end = until(lines, at, (line) => !QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return end > at ? [element("blockquote", {}, blocks(inner, depth + 1)), end] : null;
}

/** @type {Reader} */
function list(lines, at, depth) {
  const first = ITEM.exec(lines[at]);
  if (!first) return null;
  const ordered = first[2].length > 1;
  const node = ordered ? element("ol", { start: parseInt(first[2]) }) : element("ul");
  for (let item; (item = ITEM.exec(lines[at] ?? "")) && item[2].length > 1 === ordered;) {
    const [mark, margin] = item;
    const end = until(lines, at + 1, (line) => !!line.trim() && indent(line) < margin.length + 2);
    const text = lines[at].slice(mark.length);
    const task = TASK.exec(text);
    const box =
      task && element("input", { type: "checkbox", disabled: true, checked: task[1] !== " " });
    const rest = lines.slice(at + 1, end).map((line) => outdent(line, mark.length));
    node.append(element("li", {}, box, blocks([text.replace(TASK, ""), ...rest], depth + 1)));
    at = end;
  }
  return [node, at];
}

/** @param {string} line */
function cells(line) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** @param {string[]} lines @param {number} at */
function startsGrid(lines, at) {
  const below = lines[at + 1] ?? "";
  return (
    lines[at].includes("|") &&
    below.includes("|") &&
    cells(below).every((cell) => /^:?-+:?$/.test(cell))
  );
}

/** @type {Reader} */
function grid(lines, at) {
  if (!startsGrid(lines, at)) return null;
  const end = until(lines, at + 2, (line) => !line.includes("|"));
  const sides = cells(lines[at + 1]).map((cell) =>
    !cell.endsWith(":") ? "left" : cell[0] === ":" ? "center" : "right",
  );
  const [head, , ...rows] = lines.slice(at, end).map((line) => {
    const row = cells(line);
    return sides.map((side, column) =>
      element("div", { class: `align-${side}` }, inline(row[column] ?? "")),
    );
  });
  return [table(head, rows), end];
}

/** @type {Reader} */
function paragraph(lines, at) {
  const starts = [FENCE, HEADING, RULE, QUOTE, ITEM];
  const end = until(lines, at + 1, (line, next) => {
    return !line.trim() || starts.some((start) => start.test(line)) || startsGrid(lines, next);
  });
  return [
    element(
      "p",
      {},
      inline(
        lines
          .slice(at, end)
          .map((line) => line.trim())
          .join("\n"),
      ),
    ),
    end,
  ];
}

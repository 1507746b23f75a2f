/** @import {Child} from "../ui/dom.js" */
import { element } from "../ui/dom.js";

const MAX_DEPTH = 8;
const SAFE_LINK = /^(https?:\/\/|mailto:)/i;

/** @typedef {(found: string[], inner: (text: string) => Child[]) => Child | Child[]} Make */

/**
 * Tried in order. Spans are bounded, so marks that never close cannot make parsing quadratic.
 * An image becomes a link: loading it would tell a third party whatever its address holds.
 * @type {[RegExp, Make][]}
 */
const RULES = [
  [/\\([!-/:-@[-`{-~])/y, ([, mark]) => mark],
  [
    /(?<!`)(`{1,8})(?!`)(.{1,2000}?)(?<!`)\1(?!`)/sy,
    ([, , code]) => element("code", {}, unpadded(code)),
  ],
  [
    /!?\[((?:[^[\]]|\[[^[\]]{0,200}\]){0,500})\]\(((?:[^\s()]|\([^\s()]{0,200}\)){0,2000})(?: "[^"]{0,200}")?\)/y,
    ([, label, url], inner) => link(url, label && label !== url ? inner(label) : [url]),
  ],
  [/<((?:https?|mailto):[^\s<>]{1,2000})>/y, ([, url]) => link(url, [url])],
  [/\bhttps?:\/\/[\w#-&(-;=?@~!]{0,2000}[\w/=#-]/y, ([url]) => link(url, [url])],
  [/<br ?\/?>| *\n/y, () => element("br")],
  [
    /\*\*\*(?=[^\s*])(.{1,2000}?)(?<=\S)\*\*\*/sy,
    ([, text], inner) => element("strong", {}, element("em", {}, inner(text))),
  ],
  [
    /\*\*(?=\S)(.{1,2000}?)(?<=\S)\*\*(?!\*)/sy,
    ([, text], inner) => element("strong", {}, inner(text)),
  ],
  [
    /(?<!\w)__(?=\S)(.{1,2000}?)(?<=\S)__(?!\w)/sy,
    ([, text], inner) => element("strong", {}, inner(text)),
  ],
  [
    /\*(?=[^\s*])((?:\*\*|[^*]){1,1000}?)(?<=\S)\*(?!\*)/y,
    ([, text], inner) => element("em", {}, inner(text)),
  ],
  [
    /(?<!\w)_(?=[^\s_])(.{1,1000}?)(?<=\S)_(?!\w)/sy,
    ([, text], inner) => element("em", {}, inner(text)),
  ],
  [/~~(?=\S)(.{1,2000}?)~~/sy, ([, text], inner) => element("del", {}, inner(text))],
];

/** @param {string} text @returns {Child[]} */
export function inline(text, depth = 0) {
  if (depth > MAX_DEPTH) return [text];
  /** @type {Child[]} */
  const nodes = [];
  const marks = /[\\`![<\n*_~]|https?:/g;
  let done = 0;
  for (let mark; (mark = marks.exec(text));) {
    for (const [pattern, make] of RULES) {
      pattern.lastIndex = mark.index;
      const found = pattern.exec(text);
      if (!found) continue;
      nodes.push(
        text.slice(done, mark.index),
        ...[make(found, (inner) => inline(inner, depth + 1))].flat(),
      );
      done = marks.lastIndex = mark.index + found[0].length;
      break;
    }
  }
  return [...nodes, text.slice(done)];
}

/** @param {string} code */
function unpadded(code) {
  return code.replace(/^ (.+) $/, "$1");
}

/** @param {string} url @param {Child[]} label */
function link(url, label) {
  if (!SAFE_LINK.test(url)) return label;
  return element(
    "a",
    { href: url, title: url, target: "_blank", rel: "noopener noreferrer" },
    label,
  );
}

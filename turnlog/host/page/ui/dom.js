// Every node is made here, from text. Nothing in the page parses HTML.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * A function is a listener, as in `onclick`. An attribute that is false is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {...(Child | Child[])} children
 */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined)
      node.setAttribute(name, value === true ? "" : `${value}`);
  }
  fill(node, ...children);
  return node;
}

/** @param {Element} parent @param {...(Child | Child[])} children */
export function fill(parent, ...children) {
  const content = new DocumentFragment();
  for (const child of children.flat()) if (child) content.append(child);
  parent.replaceChildren(content);
}

/** @typedef {[key: string, make: () => Element]} Row The key changes when the look must. */

/** @type {WeakMap<Element, Map<string, Element>>} */
const drawn = new WeakMap();

/** Make `parent` hold these rows. Those it has are left alone, and so keep focus and selection.
 * @param {Element} parent @param {(Row | false | null | undefined)[]} rows */
export function reconcile(parent, rows) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  for (const row of rows) if (row) after.set(row[0], before.get(row[0]) ?? row[1]());
  for (const [key, node] of before) if (!after.has(key)) node.remove();
  let next = parent.firstElementChild;
  for (const node of after.values()) {
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, after);
}

import { element } from "./dom.js";

/** Have the browser save something as a file.
 * @param {BlobPart} content @param {string} type @param {string} name */
export function save(content, type, name) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

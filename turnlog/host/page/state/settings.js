// What the browser remembers. Where it allows no storage, settings last until the page closes.

/** @typedef {"token" | "language" | "theme"} Name */

/** @type {Map<Name, string>} */
const current = new Map();

/** @param {Name} name */
export function setting(name) {
  try {
    return current.get(name) ?? localStorage.getItem(`turnlog.${name}`) ?? "";
  } catch {
    return "";
  }
}

/** @param {Name} name @param {string} value */
export function remember(name, value) {
  current.set(name, value);
  try {
    localStorage.setItem(`turnlog.${name}`, value);
  } catch {
    // It is still in `current`.
  }
}

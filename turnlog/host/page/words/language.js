import { setting } from "../state/settings.js";
import * as en from "./en.js";
import * as zh from "./zh.js";

export function language() {
  return (setting("language") || navigator.language).startsWith("zh") ? "zh" : "en";
}

const words = () => (language() === "zh" ? zh : en);

/** A phrase, with each `{name}` filled in. One with a bar is `singular|plural`, by `n`.
 * @param {keyof typeof en.phrases} key @param {Record<string, string | number>} [values] */
export function t(key, values = {}) {
  const forms = words().phrases[key].split("|");
  const form = forms[values.n === 1 ? 0 : forms.length - 1];
  return form.replace(/\{(\w+)\}/g, (_, name) => values[name].toLocaleString(language()));
}

/** A word of the API's. One that this page does not know is shown as it came.
 * @param {keyof typeof en.terms} group @param {string} word */
export function term(group, word, fallback = word) {
  /** @type {Record<string, string>} */
  const known = words().terms[group];
  return Object.hasOwn(known, word) ? known[word] : fallback;
}

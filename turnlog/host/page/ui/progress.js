/** @import {Step} from "../api/types.js" */
import { job } from "../api/jobs.js";
import { t, term } from "../words/language.js";
import { element, fill } from "./dom.js";

/** Make a long call. `place` shows its progress, and is left empty.
 * @param {Element} place @param {"GET" | "POST"} method @param {string} path @param {object} [body] */
export async function jobIn(place, method, path, body) {
  const label = element("small", {}, t("starting"));
  const bar = element("progress");
  fill(place, element("label", { class: "job" }, label, bar));

  /** @param {Step} step */
  function show({ doing, done, total }) {
    label.textContent = term("doing", doing);
    if (total) bar.value = done / total;
    else bar.removeAttribute("value");
  }
  try {
    return await job(method, path, body, show);
  } finally {
    fill(place);
  }
}

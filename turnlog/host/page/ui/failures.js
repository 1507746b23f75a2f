/** @import {Failure} from "../api/types.js" */
import { ApiError } from "../api/client.js";
import { term } from "../words/language.js";
import { element } from "./dom.js";
import { icon } from "./icons.js";

const TOAST_MS = 8000;

/** The code in the reader's language, above the host's own account. @param {Failure} failure */
export function failureNotice({ code, message }) {
  const words = [
    element("strong", {}, term("error", code)),
    message && element("small", {}, message),
  ];
  return element(
    "div",
    { class: "notice bad", role: "alert" },
    icon("warning"),
    element("div", {}, words),
  );
}

/** @param {unknown} error */
export function toast(error) {
  document.querySelector(".toast")?.remove();
  const node = element("div", { class: "toast" });
  node.onclick = () => node.remove();
  node.append(failureNotice(ApiError.from(error)));
  (document.querySelector("dialog[open]") ?? document.body).append(node);
  setTimeout(() => node.remove(), TOAST_MS);
}

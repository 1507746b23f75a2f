import { ApiError } from "../api/client.js";
import { remember, setting } from "../state/settings.js";
import { element } from "../ui/dom.js";
import { failureNotice } from "../ui/failures.js";
import { t } from "../words/language.js";
import { brand, preferences } from "./appearance.js";

/** @param {() => void} restart */
export function signIn(restart) {
  // A header can hold only printable ASCII.
  const token = element("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    autocomplete: "off",
  });
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    remember("token", token.value.trim());
    restart();
  };
  queueMicrotask(() => token.focus());
  return element(
    "form",
    { class: "gate", onsubmit },
    brand(),
    element("p", { class: "hint" }, t("tokenHelp")),
    !!setting("token") && failureNotice(new ApiError("UNAUTHORIZED")),
    element("label", {}, t("token"), token),
    element("button", { class: "button primary" }, t("signIn")),
    preferences(restart),
  );
}

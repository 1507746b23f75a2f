import { element } from "../ui/dom.js";
import { t } from "../words/language.js";

/** Fields for who does something, and why. */
export function groundsFields() {
  const by = element("input", { "aria-label": t("by"), placeholder: t("by"), maxlength: 256 });
  const reason = element("input", { "aria-label": t("reason"), placeholder: t("reason") });
  const node = element(
    "div",
    { class: "grounds" },
    element("div", { class: "actions" }, by, reason),
    element("small", {}, t("groundsHelp")),
  );
  return { node, read: () => ({ by: by.value.trim() || undefined, reason: reason.value.trim() }) };
}

/** @import {Session} from "../state/session.js" */
import { button } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { element } from "../ui/dom.js";
import { t } from "../words/language.js";

/** A button that asks for a reason, and then takes things out of the model's view.
 * @param {Session} session @param {string} title
 * @param {{files?: string[], messages?: number[]}} what */
export function withdrawButton(session, title, what) {
  function ask() {
    const reason = element("input", {
      "aria-label": t("reason"),
      placeholder: t("reason"),
      autofocus: true,
    });
    const withdraw = async () => {
      await session.post("withdrawals", { ...what, reason: reason.value.trim() || undefined });
      dialog.close();
    };
    const confirm = button(t("withdraw"), withdraw, "button primary");
    reason.onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing) confirm.click();
    };
    const actions = element("div", { class: "actions" }, reason, confirm);
    const dialog = openDialog(
      title,
      "question",
      element("div", { class: "fields" }, t("withdrawHelp"), actions),
    );
  }
  return button(t("withdraw"), ask, "button quiet");
}

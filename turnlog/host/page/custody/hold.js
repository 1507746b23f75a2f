/** @import {Session} from "../state/session.js" */
import { button } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { element } from "../ui/dom.js";
import { t } from "../words/language.js";
import { groundsFields } from "./grounds.js";

/** A button that puts a hold on the session, or ends the one that it has. @param {Session} session */
export function holdButton(session) {
  const action = session.hold ? "release" : "hold";
  function ask() {
    const grounds = groundsFields();
    const confirm = async () => {
      await session.post(action, grounds.read());
      await session.refreshHold();
      dialog.close();
    };
    const actions = element(
      "div",
      { class: "actions" },
      button(t(action), confirm, "button primary"),
    );
    const body = element("div", { class: "fields" }, t(`${action}Help`), grounds.node, actions);
    const dialog = openDialog(session.name, "question", body);
  }
  return button(t(action), ask);
}

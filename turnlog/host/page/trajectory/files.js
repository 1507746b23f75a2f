/** @import {Reading} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
import { openPreview } from "../attachments/preview.js";
import { reasons } from "../attachments/readings.js";
import { eraseButton } from "../custody/erasure.js";
import { button, table } from "../ui/controls.js";
import { element } from "../ui/dom.js";
import { t, term } from "../words/language.js";
import { withdrawButton } from "./withdrawal.js";

/** How each file reaches the model, and why. @param {Session} session @param {Reading[]} readings */
export function readingsTable(session, readings) {
  const rows = readings.map((reading) => {
    const { name, reader, attachment_id, passed = [] } = reading;
    const withdrawn = passed.some(([, obstacle]) => obstacle === "withdrawn");
    const what = { files: [attachment_id] };
    return [
      button(name, () => openPreview(session, reading), "link"),
      element(
        "span",
        { class: `badge ${reader === "unavailable" ? "warn" : "accent"}` },
        term("reader", reader),
      ),
      reasons(reading).map((line) => element("div", { class: "hint" }, line)),
      [!withdrawn && withdrawButton(session, name, what), eraseButton(session, name, what)],
    ];
  });
  return table([t("file"), t("reader"), t("reason"), ""], rows);
}

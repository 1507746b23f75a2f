// What can be done with the record as a whole: take proof of it, hold it, or erase it.

/** @import {Session} from "../state/session.js" */
import { button, copyButton } from "../ui/controls.js";
import { element, fill, reconcile } from "../ui/dom.js";
import { jobIn } from "../ui/progress.js";
import { save } from "../ui/saving.js";
import { t } from "../words/language.js";
import { moment, size } from "../words/quantities.js";
import { eraseButton } from "./erasure.js";
import { holdButton } from "./hold.js";

/** @param {Session} session @param {AbortSignal} signal */
export function custodyPanel(session, signal) {
  const outcome = element("div", { role: "status" });

  /** @param {string} words @param {string} key */
  const signed = (words, key) =>
    fill(
      outcome,
      element("p", {}, words),
      element(
        "p",
        { class: "key" },
        element("small", {}, t("publicKey")),
        element("code", { class: "gist" }, key),
        copyButton(key),
      ),
    );

  async function exportBundle() {
    const { url, bundle } = await jobIn(outcome, "POST", `${session.path}/exports`);
    element("a", { href: url, download: "" }).click();
    signed(t("exported", { n: bundle.events, size: size(bundle.bytes) }), bundle.key);
  }

  async function checkpoint() {
    const { text, size: n, key } = await jobIn(outcome, "POST", "/api/checkpoints");
    save(text, "application/octet-stream", `turnlog-${n}.checkpoint`);
    signed(t("checkpointed", { n }), key);
  }

  const holding = element("div");
  const held = element("p", { class: "hold warn" });
  session.watch(() => {
    const { hold } = session;
    reconcile(holding, [[`${!hold}`, () => holdButton(session)]]);
    held.hidden = !hold;
    held.textContent =
      hold &&
      [t("heldBy", { by: hold.by, time: moment(hold.since) }), hold.reason]
        .filter(Boolean)
        .join(" · ");
  }, signal);

  const actions = element(
    "div",
    { class: "actions" },
    button(t("export"), exportBundle),
    button(t("checkpoint"), checkpoint),
    holding,
    eraseButton(session, session.name, { whole: true }),
  );
  const head = element("header", {}, element("h2", {}, t("custody")), actions);
  return element("section", { class: "panel custody" }, head, held, outcome);
}

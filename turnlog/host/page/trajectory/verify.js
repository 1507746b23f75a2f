/** @import {Report} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
import { button } from "../ui/controls.js";
import { element, fill } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { jobIn } from "../ui/progress.js";
import { t, term } from "../words/language.js";

/** It reads the whole history, so it runs only when asked. @param {Session} session */
export function verifyPanel(session) {
  const outcome = element(
    "div",
    { role: "status" },
    element("p", { class: "hint" }, t("verifyHelp")),
  );

  /** @param {boolean} store Every session, and the last checkpoint. */
  async function verify(store) {
    const { version } = session;
    /** @type {Report} */
    const report = await jobIn(outcome, "GET", `${store ? "/api" : session.path}/verify`);
    const { ok, passed, failures } = report;
    const scope = store ? t("storeVerified", { n: report.sessions }) : t("verified", { version });
    const verdict = ok ? scope : t("verifyFailed", { n: failures.length });
    const counts = Object.entries(passed).map(([check, n]) =>
      element("span", { class: "badge" }, `${term("check", check)} ${n.toLocaleString()}`),
    );
    const faults = failures.map(({ check, event, message }) =>
      element(
        "li",
        {},
        [event && t("event", { version: event }), term("check", check), message]
          .filter(Boolean)
          .join(" · "),
      ),
    );
    fill(
      outcome,
      element(
        "p",
        { class: `verdict ${ok ? "ok" : "error"}` },
        icon(ok ? "check" : "warning"),
        verdict,
      ),
      ok ? element("div", { class: "checks" }, counts) : element("ul", { class: "faults" }, faults),
      remarks(report),
    );
  }

  const head = element(
    "header",
    {},
    element("h2", {}, t("integrity")),
    element(
      "div",
      { class: "actions" },
      button(t("verifyStore"), () => verify(true), "button quiet"),
      button(t("verify"), () => verify(false)),
    ),
  );
  return element("section", { class: "panel integrity" }, head, outcome);
}

/** What a verdict does not say by itself. @param {Report} report */
function remarks({ signature, erased, skipped, notes }) {
  const lines = [
    signature &&
      t(signature.established ? "signedBy" : "signedByUnpinned", {
        n: signature.size,
        key: signature.key,
      }),
    ...erased.map((what) => t("remarkErased", { what })),
    ...skipped.map((what) => t("remarkSkipped", { what })),
    ...notes,
  ].filter(Boolean);
  const items = lines.map((line) => element("li", {}, line));
  return items.length > 0 && element("ul", { class: "remarks hint" }, items);
}

/** @import {Report} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
import { button } from "../ui/controls.js";
import { element, fill } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { t, term } from "../words/language.js";

/** It reads the whole history, so it runs only when asked. @param {Session} session */
export function verifyPanel(session) {
  const outcome = element(
    "div",
    { role: "status" },
    element("p", { class: "hint" }, t("verifyHelp")),
  );

  async function verify() {
    const { version } = session;
    /** @type {Report} */
    const { ok, passed, failures } = await session.get("verify");
    const verdict = ok ? t("verified", { version }) : t("verifyFailed", { n: failures.length });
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
    );
  }

  const head = element(
    "header",
    {},
    element("h2", {}, t("integrity")),
    button(t("verify"), verify),
  );
  return element("section", { class: "panel integrity" }, head, outcome);
}

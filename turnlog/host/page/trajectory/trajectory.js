// The auditor's view.

/** @import {Session} from "../state/session.js" */
/** @import {Row} from "../ui/dom.js" */
import { custodyPanel } from "../custody/panel.js";
import { button } from "../ui/controls.js";
import { element, reconcile } from "../ui/dom.js";
import { t } from "../words/language.js";
import { readingsTable } from "./files.js";
import { inspector } from "./inspector.js";
import { ledgerLine, stepThroughLedger } from "./ledger.js";
import { turnsOf, usageChart } from "./usage.js";
import { verifyPanel } from "./verify.js";

/** @param {Session} session @param {AbortSignal} signal */
export function trajectory(session, signal) {
  const usage = element("section", { class: "panel usage" });
  const readings = element("div");
  const files = element("section", { class: "files" }, element("h2", {}, t("files")), readings);
  const ledger = element("div", { class: "ledger", onkeydown: stepThroughLedger });
  const side = element("div", { class: "side" });
  let selected = 0;

  /** @param {number} version @returns {HTMLElement | null} */
  const lineOf = (version) => ledger.querySelector(`[data-version="${version}"]`);

  /** @param {number} version None, if it is 0. */
  function select(version) {
    lineOf(selected)?.removeAttribute("aria-current");
    if (!version) lineOf(selected)?.focus();
    selected = version;
    lineOf(selected)?.setAttribute("aria-current", "true");
    const entry = session.entries.find((entry) => entry.version === version);
    reconcile(side, [entry && [`${version}`, () => inspector(session, entry, () => select(0))]]);
  }

  session.watch(() => {
    const { entries, hasOlder, standing } = session;
    const turns = turnsOf(entries);
    reconcile(usage, [
      [JSON.stringify([turns, hasOlder]), () => usageChart(turns, hasOlder, select)],
    ]);
    files.hidden = !standing.readings.length;
    reconcile(readings, [
      [JSON.stringify(standing.readings), () => readingsTable(session, standing.readings)],
    ]);
    /** @type {Row[]} */
    const lines = entries.map((entry) => [`${entry.version}`, () => ledgerLine(entry, select)]);
    reconcile(ledger, [
      hasOlder && ["older", () => button(t("older"), () => session.loadOlder(), "line older")],
      ...lines,
    ]);
  }, signal);

  const overview = element(
    "div",
    { class: "overview" },
    usage,
    verifyPanel(session),
    custodyPanel(session, signal),
  );
  const events = element("section", {}, element("h2", {}, t("events")), ledger);
  const audit = element("div", { class: "audit" }, overview, files, events);
  return element(
    "section",
    { class: "trajectory", onkeydown: ({ key }) => key === "Escape" && select(0) },
    audit,
    side,
  );
}

// What the session asks of the user now, and the modes that it is in.

/** @import {Goal, ToolCall} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
/** @import {Child, Row} from "../ui/dom.js" */
import { button } from "../ui/controls.js";
import { element } from "../ui/dom.js";
import { failureNotice } from "../ui/failures.js";
import { t, term } from "../words/language.js";
import { argumentFields } from "./calls.js";

/** The chat already shows these, as an approval and as a note. */
const NOT_FAULTS = ["APPROVAL_NEEDED", "TURN_CANCELLED"];

/** @param {Session} session @returns {Row[]} */
export function promptRows(session) {
  const { standing } = session;
  const failure = session.failure ?? loggedFailure(session);
  /** @type {Row[]} */
  const rows = standing.approvals.map((call) => [
    `approval ${standing.requests} ${call.id}`,
    () => approval(session, call),
  ]);
  if (failure && !NOT_FAULTS.includes(failure.code)) {
    rows.push([`failure ${failure.message}`, () => failureNotice(failure)]);
  }
  if (!standing.approvals.length && stalled(session)) {
    const resume = () => button(t("resume"), () => session.post("resume"));
    rows.push(["resume", () => element("p", { class: "note stalled" }, t("unfinished"), resume())]);
  }
  return rows;
}

/** The host forgets why a turn failed when it restarts. The log does not.
 * @param {Session} session */
function loggedFailure({ running, entries }) {
  const [cause, end] = entries.slice(-2);
  const failed = !running && cause?.type === "request/failed" && end?.event.ending === "failed";
  return failed ? { code: "PROVIDER_FAILED", message: cause.event.message } : null;
}

/** A turn was begun, and the host is not running it. @param {Session} session */
function stalled({ running, entries, standing }) {
  const last = entries.findLast(({ type }) =>
    ["turn/end", "user/message", "request/sent"].includes(type),
  );
  return !running && !standing.is_child && !!last && last.type !== "turn/end";
}

/** @param {Session} session @param {ToolCall} call */
function approval(session, call) {
  const title = t("approval", { name: call.name });
  const reason = element("input", { placeholder: t("denyReason"), "aria-label": t("denyReason") });
  /** @param {boolean} allowed */
  const decide = (allowed) => () =>
    session.post(`approvals/${encodeURIComponent(call.id)}`, {
      allowed,
      reason: allowed ? "" : reason.value,
    });
  const choices = [
    reason,
    button(t("deny"), decide(false)),
    button(t("allow"), decide(true), "button primary"),
  ];
  return element(
    "div",
    { class: "approval fields", role: "group", "aria-label": title },
    element("strong", {}, title),
    argumentFields(call),
    element("div", { class: "actions" }, choices),
  );
}

/** @param {Session} session @returns {Row[]} */
export function modeRows(session) {
  const { plan, goal } = session.standing;
  /** @param {string} label @param {string} line */
  const command = (label, line) =>
    button(label, () => session.post("commands", { line, receipts: [] }), "button quiet");

  /** @param {Goal} goal */
  function goalBar({ objective, status = "active", rounds }) {
    const state = [term("goal", status), rounds && t("round", { n: rounds })]
      .filter(Boolean)
      .join(" · ");
    const toggle =
      status === "active"
        ? command(t("pause"), "/goal pause")
        : command(t("resume"), "/goal resume");
    const controls = [status !== "done" && toggle, command(t("clear"), "/goal clear")];
    return bar("goal", objective, element("small", {}, state), ...controls);
  }

  /** @type {Row[]} */
  const rows = [];
  if (plan)
    rows.push(["plan", () => bar("plan", t("planHelp"), command(t("leavePlan"), "/plan off"))]);
  if (goal && goal.status !== "cleared") rows.push([JSON.stringify(goal), () => goalBar(goal)]);
  return rows;
}

/** @param {"plan" | "goal"} mode @param {string} text @param {...Child} controls */
function bar(mode, text, ...controls) {
  const words = [
    element("span", { class: "badge accent" }, t(mode)),
    element("span", { class: "gist", title: text }, text),
  ];
  return element("div", { class: `bar ${mode}` }, words, controls);
}

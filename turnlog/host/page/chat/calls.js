/** @import {Entry, ToolCall, ToolResult} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
import { attachmentsOf, callsOf, textOf } from "../api/blocks.js";
import { ApiError } from "../api/client.js";
import { attachmentRow } from "../attachments/cards.js";
import { codeBlock } from "../ui/controls.js";
import { element } from "../ui/dom.js";
import { failureNotice } from "../ui/failures.js";
import { icon } from "../ui/icons.js";
import { t, term } from "../words/language.js";

/** @typedef {{state: string, result?: ToolResult}} Progress */

/** @type {Record<string, string>} */
const STATES = { "tool/call": "running", "approval/asked": "asked", "approval/decided": "pending" };
const NOT_READY = "SEARCH_NOT_READY";

/** How far each call has got. Ids can recur, so an event belongs to the latest call with its id.
 * @param {Entry[]} entries */
export function progressOfCalls(entries) {
  /** @type {Map<ToolCall, Progress>} */
  const progress = new Map();
  /** @type {ToolCall[]} */
  let open = [];
  for (const { type, event } of entries) {
    if (type === "assistant/message") {
      open = callsOf(event.blocks ?? []);
      const state = (event.finish ?? "stop") === "stop" ? "pending" : "unrun";
      for (const call of open) progress.set(call, { state });
    }
    const call = open.find(({ id }) => id === event.call_id);
    if (!call) continue;
    if (type === "tool/result") progress.set(call, { state: event.outcome ?? "ok", result: event });
    else if (type in STATES) progress.set(call, { state: STATES[type] });
  }
  return progress;
}

/** Each argument by name, with strings unescaped, so that code can be read before it is allowed.
 * @param {ToolCall} call @returns {[string, string][]} */
function argumentsOf({ arguments: text = "{}" }) {
  try {
    const parsed = JSON.parse(text);
    if (Object.getPrototypeOf(parsed) === Object.prototype) {
      return Object.entries(parsed).map(([name, value]) => [
        name,
        typeof value === "string" ? value : JSON.stringify(value),
      ]);
    }
  } catch {
    // A model can write anything here.
  }
  return [[t("arguments"), text]];
}

/** @param {string} label @param {string} text */
function field(label, text) {
  return element("div", { class: "field" }, element("small", {}, label), codeBlock(text));
}

/** @param {ToolCall} call */
export function argumentFields(call) {
  return argumentsOf(call).map(([name, value]) => field(name, value));
}

/** @param {Session} session @param {ToolCall} call @param {Progress} progress */
export function toolCall(session, call, { state, result }) {
  const gist = argumentsOf(call)
    .map(([, value]) => value.replace(/^\S*\/[0-9a-f]{64}\//, ""))
    .join(" · ");
  const summary = element(
    "summary",
    {},
    icon("chevron"),
    element("strong", {}, call.name),
    element("span", { class: "gist" }, gist.slice(0, 200)),
    element("span", { class: `state ${state}` }, term("call", state)),
  );
  const details = element("details", { class: "call" }, summary);
  const unfold = () => {
    const text = result ? textOf(result.blocks) : "";
    const notReady = state === "error" && text.startsWith(`Error: ${NOT_READY}:`);
    const notice = notReady && failureNotice(new ApiError(NOT_READY));
    const answer = result && field(t("result"), text);
    const files = result && attachmentRow(session, attachmentsOf(result.blocks), "flow");
    const fields = element("div", { class: "fields" }, argumentFields(call), notice, answer, files);
    details.append(fields);
  };
  details.addEventListener("toggle", unfold, { once: true });
  return details;
}

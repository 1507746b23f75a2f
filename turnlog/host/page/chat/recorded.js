// Another program's conversation, as far as its recorded calls and items tell it.

/** @import {Entry, Said} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
/** @import {Row} from "../ui/dom.js" */
import { callsOf, textOf } from "../api/blocks.js";
import { codeBlock } from "../ui/controls.js";
import { element } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { t, term } from "../words/language.js";
import { assistantMessage, caveat, note, userMessage } from "./bubbles.js";
import { toolCall } from "./calls.js";

/** @param {Said} said */
export function inlineFiles({ blocks }) {
  return blocks.filter((block) => block.type === "inline");
}

/** Gives each entry's rows. Items repeat what the calls say, so they show only by themselves.
 * @param {Session} session @returns {(entry: Entry) => Generator<Row>} */
export function recordedRows(session) {
  const hasCalls = session.entries.some(({ type }) => type === "request/recorded");
  const shown = session.entries.filter(({ type }) => !(hasCalls && type === "items/added"));
  const talk = shown.flatMap((entry) => entry.said ?? []);
  const resultOf = resultsOfCalls(talk);
  const answered = new Set(resultOf.values());

  /** @param {Said} said @param {string} key @returns {Generator<Row>} */
  function* saidRows(said, key) {
    const files = inlineFiles(said).map((file) => `[${file.name || file.media_type || t("file")}]`);
    const text = [textOf(said.blocks), ...files].filter(Boolean).join("\n");
    if (said.role === "user") yield [key, () => userMessage(session, text, [])];
    else if (said.role === "assistant") {
      if (text) yield [key, () => assistantMessage(text)];
    } else if (!answered.has(said)) yield [key, () => folded(term("role", said.role), text)];
    for (const [index, call] of callsOf(said.blocks).entries()) {
      const blocks = resultOf.get(call)?.blocks;
      const now = blocks ? { state: "ok", result: { blocks, call_id: call.id } } : { state: "made" };
      yield [`${key} ${index} ${now.state}`, () => toolCall(session, call, now)];
    }
  }

  return function* ({ version, type, event, said = [], erased }) {
    if (hasCalls && type === "items/added") return;
    for (const [index, one] of said.entries()) yield* saidRows(one, `${version} ${index}`);
    if (event.remote_state) {
      const fields = event.remote_state.join(", ");
      yield [`${version} remote`, () => caveat(t("remoteState", { fields }))];
    }
    if (type === "response/recorded" && (event.error || event.status >= 400)) {
      const message = event.error ?? `HTTP ${event.status}`;
      yield [`${version} failed`, () => note(t("requestFailed", { message }))];
    }
    if (erased && !said.length) yield [`${version}`, () => note(t("eventErased"))];
  };
}

/** Ids can recur, so a result belongs to the latest call with its id. @param {Said[]} talk */
function resultsOfCalls(talk) {
  const [open, results] = [new Map(), /** @type {Map<object, Said>} */ (new Map())];
  for (const said of talk) {
    for (const call of callsOf(said.blocks)) open.set(call.id, call);
    if (said.role === "tool" && open.has(said.call_id)) results.set(open.get(said.call_id), said);
  }
  return results;
}

/** @param {string} title @param {string} text */
function folded(title, text) {
  const gist = element("span", { class: "gist" }, text.slice(0, 200));
  const summary = element("summary", {}, icon("chevron"), element("strong", {}, title), gist);
  const fields = element("div", { class: "fields" }, codeBlock(text));
  return element("details", { class: "call" }, summary, fields);
}

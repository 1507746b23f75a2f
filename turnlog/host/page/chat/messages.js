// Which events the chat shows, and how. The trajectory shows the rest.

/** @import {Entry} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
/** @import {Row} from "../ui/dom.js" */
import { attachmentsOf, callsOf, isRecorded, textOf } from "../api/blocks.js";
import { shortfall } from "../attachments/readings.js";
import { erasureNote } from "../custody/erasure.js";
import { link } from "../state/route.js";
import { element } from "../ui/dom.js";
import { t, term } from "../words/language.js";
import { assistantMessage, caveat, note, userMessage } from "./bubbles.js";
import { progressOfCalls, toolCall } from "./calls.js";
import { recordedRows } from "./recorded.js";

/** An erasure leaves notes in English, for the model. @param {string} text */
const inOurWords = (text) => text.replace(/\[[^[\]]*\]/g, (left) => term("standIn", left));

/** @type {Record<string, (event: any) => Element>} */
const NOTES = {
  "command/ran": ({ line, answer }) => note(element("code", {}, line), answer),
  "request/failed": ({ message }) => note(t("requestFailed", { message })),
  "context/withdrawn": ({ reason }) => note(t("withdrawnNote", { reason })),
  "context/compacted": () => note(t("compacted")),
  "audit/erased": (event) => note(erasureNote(event)),
  "child/started": ({ name }) =>
    note(element("a", { href: link(name) }, t("childStarted", { name }))),
};

/** @param {Session} session @returns {Row[]} */
export function messageRows(session) {
  const progress = progressOfCalls(session.entries);
  const lacking = session.standing.readings.filter(shortfall);
  const withdrawn = new Set(
    session.entries.flatMap(({ type, event }) =>
      type === "context/withdrawn" ? (event.messages ?? []) : [],
    ),
  );

  // An attempt that fails as the one just before it did says nothing new.
  const repeats = new Set(
    session.entries
      .filter(({ event }, at, all) => event.message && event.message === all[at - 2]?.event.message)
      .map(({ version }) => version),
  );

  /** @param {Entry} entry @returns {Generator<Row>} */
  function* rows({ version, type, event, erased }) {
    const blocks = event.blocks ?? [];
    const text = erased ? inOurWords(textOf(blocks)) : textOf(blocks);
    if (type === "user/message") {
      yield [
        `${version}`,
        () => userMessage(session, text, attachmentsOf(blocks), erased ? "erased" : ""),
      ];
      if (withdrawn.has(version))
        yield [`${version} withdrawn`, () => caveat(t("withdrawnMessage"))];
      for (const reading of lacking.filter(({ place }) => place[0] === version)) {
        const words = shortfall(reading);
        yield [`${reading.place} ${words}`, () => caveat(words)];
      }
    } else if (type === "assistant/message") {
      if (text) yield [`${version}`, () => assistantMessage(text)];
      for (const [index, call] of callsOf(blocks).entries()) {
        const now = progress.get(call) ?? { state: "pending" };
        yield [`${version} ${index} ${now.state}`, () => toolCall(session, call, now)];
      }
      if ((event.finish ?? "stop") !== "stop")
        yield [`${version} cut`, () => note(term("finish", event.finish))];
    } else if (type === "turn/end" && (event.ending ?? "done") !== "done") {
      yield [`${version}`, () => note(term("ending", event.ending))];
    } else if (type === "request/failed" && repeats.has(version)) {
      return;
    } else if (erased && type in NOTES) {
      yield [`${version}`, () => note(t("eventErased"))];
    } else if (type in NOTES) {
      yield [`${version}`, () => NOTES[type](event)];
    }
  }
  const recorded = recordedRows(session);
  return session.entries.flatMap((entry) => [...(isRecorded(entry) ? recorded : rows)(entry)]);
}

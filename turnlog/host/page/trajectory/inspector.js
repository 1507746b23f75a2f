/** @import {Entry} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
import { attachmentsOf, isRecorded } from "../api/blocks.js";
import { attachmentRow } from "../attachments/cards.js";
import { inlineFiles } from "../chat/recorded.js";
import { eraseButton } from "../custody/erasure.js";
import { link } from "../state/route.js";
import { button, codeBlock, iconButton } from "../ui/controls.js";
import { element } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { t } from "../words/language.js";
import { moment } from "../words/quantities.js";
import { readingsTable } from "./files.js";
import { erasedBadge } from "./ledger.js";
import { erasedRequest, requestSections } from "./request.js";
import { withdrawButton } from "./withdrawal.js";

const ERASABLE = [
  "user/message",
  "assistant/message",
  "tool/result",
  "system/notice",
  "inbox/added",
  "command/ran",
  "context/compacted",
  "context/withdrawn",
  "request/failed",
];

/** Everything about one event. @param {Session} session @param {Entry} entry @param {() => void} close */
export function inspector(session, entry, close) {
  const { version, time, type, request, event, erased, said = [] } = entry;
  const title = t("event", { version });
  const fork = async () => {
    location.hash = link((await session.post("forks", { at: version })).id);
  };
  const heading = element(
    "div",
    {},
    element("h2", {}, title, " ", erased && erasedBadge()),
    element("small", {}, `${type} · ${moment(time)}`),
  );
  const actions = [
    button([icon("fork"), t("fork")], fork),
    type === "user/message" && withdrawButton(session, title, { messages: [version] }),
    (ERASABLE.includes(type) || isRecorded(entry)) &&
      eraseButton(session, title, { messages: [version] }),
    type === "file/staged" &&
      event.block &&
      eraseButton(session, event.block.name, { files: [event.block.attachment_id] }),
  ];
  return element(
    "aside",
    { class: "inspector", "aria-label": t("details") },
    element("header", {}, heading, iconButton("close", t("close"), close)),
    element("div", { class: "actions" }, actions),
    attachmentRow(
      session,
      attachmentsOf(event.blocks ?? (event.block ? [event.block] : [])),
      "flow",
    ),
    said.flatMap(inlineFiles).map(({ name, media_type, attachment_id }) => {
      const label = name || media_type || t("file");
      const erase = eraseButton(session, label, { files: [attachment_id] });
      return element("div", { class: "actions" }, element("code", {}, label), erase);
    }),
    event.readings && readingsTable(session, event.readings),
    ["request/sent", "request/recorded"].includes(type) &&
      !!request &&
      (erased ? erasedRequest() : requestSections(session, request, event)),
    element(
      "section",
      { class: "fields" },
      element("h3", {}, t("payload")),
      codeBlock(JSON.stringify(event, null, 2)),
    ),
  );
}

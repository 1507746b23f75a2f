// One line for each event.

/** @import {Entry} from "../api/types.js" */
import { attachmentsOf, callsOf, textOf } from "../api/blocks.js";
import { erasureNote } from "../custody/erasure.js";
import { element } from "../ui/dom.js";
import { t, term } from "../words/language.js";
import { clock, size } from "../words/quantities.js";

const GIST_CHARACTERS = 200;

/** @param {Entry} entry @returns {string} */
function gist({ type, request, event, said }) {
  const blocks = event.blocks ?? (type.startsWith("request/") ? null : said?.at(-1)?.blocks);
  if (blocks)
    return (
      textOf(blocks) ||
      callsOf(blocks)
        .map(({ name }) => `${name}()`)
        .join(" ")
    );
  if (type === "response/recorded") return [event.status, event.error].filter(Boolean).join(" · ");
  if (type === "request/sent" || type === "request/recorded")
    return [t("request", { n: request ?? 0 }), event.length && size(event.length)]
      .filter(Boolean)
      .join(" · ");
  if (type === "audit/erased") return erasureNote(event);
  if (type === "audit/expired") return t("expired");
  if (type === "turn/end") return term("ending", event.ending ?? "done");
  if (type === "approval/decided") return t(event.allowed ? "allow" : "deny");
  const named = [
    event.model,
    event.line,
    event.objective,
    event.name,
    event.block?.name,
    event.extractor,
  ];
  return [...named, event.reason, event.message, event.call_id, event.choice]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Entry} entry */
function counts({ event }) {
  const attachments = attachmentsOf(event.blocks ?? []);
  const images = attachments.filter(({ type }) => type === "image").length;
  const files = event.readings?.length ?? attachments.length - images;
  const labels = [files && t("fileCount", { n: files }), images && t("imageCount", { n: images })];
  return labels.map((label) => !!label && element("span", { class: "badge" }, label));
}

export function erasedBadge() {
  return element("span", { class: "badge warn" }, t("erased"));
}

/** @param {Entry} entry @param {(version: number) => void} select */
export function ledgerLine(entry, select) {
  const { version, type, time } = entry;
  return element(
    "button",
    { class: "line", "data-version": version, "data-type": type, onclick: () => select(version) },
    element("small", { class: "version" }, `${version}`),
    element("code", {}, type),
    element("span", { class: "gist" }, gist(entry).slice(0, GIST_CHARACTERS)),
    counts(entry),
    entry.erased && erasedBadge(),
    element("time", { datetime: time }, clock(time)),
  );
}

/** Up and down move through the lines, and show each. @param {KeyboardEvent} event */
export function stepThroughLedger(event) {
  const line = /** @type {HTMLElement} */ (event.target);
  const next = { ArrowDown: line.nextElementSibling, ArrowUp: line.previousElementSibling }[
    event.key
  ];
  if (!(next instanceof HTMLElement) || !next.dataset.version) return;
  event.preventDefault();
  next.focus();
  next.click();
}

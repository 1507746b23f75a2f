/** @import {Preview} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
import { ApiError } from "../api/client.js";
import { codeBlock, switcher, table } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { element, fill } from "../ui/dom.js";
import { failureNotice } from "../ui/failures.js";
import { icon } from "../ui/icons.js";
import { t, term } from "../words/language.js";

/** @param {Session} session @param {{name: string, attachment_id: string}} file */
export async function openPreview(session, { name, attachment_id: id }) {
  await session.renewTicket();
  const href = session.attachmentUrl(id, "download", name);
  const download = element(
    "a",
    { class: "button", href, download: name },
    icon("download"),
    t("download"),
  );
  const body = element(
    "div",
    { class: "preview-body" },
    element("p", { class: "blank" }, t("loading")),
  );
  openDialog(name, "preview", body, download);
  session.get(`attachments/${id}/preview`).then(
    (/** @type {Preview} */ preview) => {
      const shown = content(preview, name, session.attachmentUrl(id, "inline", name));
      fill(body, shown, preview.cut && element("p", { class: "hint" }, t("previewCut")));
    },
    (error) => fill(body, failureNotice(ApiError.from(error))),
  );
}

/** @param {Preview} preview @param {string} name @param {string} src */
function content({ view, text, sheets, reason }, name, src) {
  if (view === "image") return element("img", { src, alt: name });
  if (view === "text") return codeBlock(text ?? "");
  if (view === "pdf") {
    const frame = () => element("iframe", { src, title: name });
    if (!text) return frame();
    if (!navigator.pdfViewerEnabled) return codeBlock(text);
    return switcher([
      [t("document"), frame],
      [t("text"), () => codeBlock(text)],
    ]);
  }
  if (view === "table" && sheets?.length) {
    return switcher(sheets.map((sheet) => [sheet.name || name, () => worksheet(sheet.rows)]));
  }
  const why = reason && element("small", {}, term("obstacle", reason));
  return element(
    "div",
    { class: "blank" },
    icon("document"),
    element("strong", {}, t("noPreview")),
    why,
  );
}

/** @param {string[][]} rows */
function worksheet(rows) {
  const length = rows.reduce((widest, row) => Math.max(widest, row.length), 0);
  const [head = [], ...body] = rows.map((row) =>
    Array.from({ length }, (_, at) => `${row[at] ?? ""}`),
  );
  return table(head, body);
}

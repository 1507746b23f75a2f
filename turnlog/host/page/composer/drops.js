/** @import {Session} from "../state/session.js" */
import { t } from "../words/language.js";

/** Files dropped anywhere in the window join the draft, and never replace the page.
 * @param {HTMLElement} view @param {Session} session @param {AbortSignal} signal */
export function acceptDrops(view, session, signal) {
  const refused = session.standing.is_child;
  let depth = 0; // Moving onto a child element enters it before it leaves the parent.

  /** @param {DragEvent} event */
  function drag(event) {
    const { type, dataTransfer } = event;
    if (!dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    if (type === "dragover") dataTransfer.dropEffect = refused ? "none" : "copy";
    else depth = type === "drop" ? 0 : Math.max(0, depth + (type === "dragenter" ? 1 : -1));
    if (depth) view.dataset.drop = t(refused ? "noChildAttachments" : "drop");
    else delete view.dataset.drop;
    if (type === "drop" && !refused) session.draft.attach(dataTransfer.files);
  }

  for (const type of /** @type {const} */ (["dragenter", "dragover", "dragleave", "drop"])) {
    addEventListener(type, drag, { signal });
  }
}

/** @import {Session} from "../state/session.js" */
/** @import {Upload} from "../state/uploads.js" */
import { facts, uploadCard } from "../attachments/cards.js";
import { iconButton } from "../ui/controls.js";
import { element, reconcile } from "../ui/dom.js";
import { t, term } from "../words/language.js";

/** The draft's attachments, in order.
 * @param {Session} session @param {HTMLElement} fallback Takes the focus when the last one goes.
 * @param {AbortSignal} signal */
export function rail(session, fallback, signal) {
  const { draft } = session;
  const list = element("ol", { class: "rail", "aria-label": t("attachments") });

  /** @param {Upload} upload */
  function slot(upload) {
    const { name, size } = upload.file;
    const remove = () => {
      const neighbour = node.nextElementSibling ?? node.previousElementSibling;
      const next = neighbour?.querySelector(".remove");
      (next instanceof HTMLElement ? next : fallback).focus();
      draft.remove(upload);
    };
    const node = element(
      "li",
      { onkeydown: ({ key }) => ["Delete", "Backspace"].includes(key) && remove() },
      element("div", { class: "face" }),
      element("progress", { max: size || 1, "aria-label": name }),
      iconButton("retry", t("retryFile", { name }), () => upload.enqueue(), "retry"),
      iconButton("close", t("removeFile", { name }), remove, "remove"),
    );
    return node;
  }

  /** @param {HTMLElement} node @param {Upload} upload */
  function update(node, upload) {
    const [face, progress] = node.children;
    node.dataset.state = upload.state;
    progress.setAttribute("value", `${upload.loaded}`);
    reconcile(face, [[`${!upload.staged} ${!upload.failure}`, () => uploadCard(session, upload)]]);
    const line = face.querySelector("small");
    if (line && !upload.staged) line.textContent = line.title = status(upload);
  }

  draft.watch(() => {
    const grown = draft.uploads.length > list.children.length;
    reconcile(
      list,
      draft.uploads.map((upload) => [`${upload.id}`, () => slot(upload)]),
    );
    list.querySelectorAll("li").forEach((node, index) => update(node, draft.uploads[index]));
    if (grown) list.scrollLeft = list.scrollWidth;
  }, signal);
  return list;
}

/** @param {Upload} upload */
function status({ file, state, loaded, failure }) {
  if (failure) return term("error", failure.code);
  const progress =
    state === "waiting" ? t("waiting") : `${Math.floor((100 * loaded) / (file.size || 1))}%`;
  return `${facts(file.name, file.size)} · ${progress}`;
}

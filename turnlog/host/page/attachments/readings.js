/** @import {Reading} from "../api/types.js" */
import { t, term } from "../words/language.js";
import { size } from "../words/quantities.js";

/** Why a file has the reader that it has. @param {Reading} reading */
export function reasons({ passed = [], chosen_by, text, repeat }) {
  const lines = passed.map(([reader, obstacle]) =>
    t("passed", { reader: term("reader", reader), obstacle: term("obstacle", obstacle) }),
  );
  if (!lines.length) lines.push(term("chooser", chosen_by));
  if (text?.cut) lines.push(t("textCut", { size: size(text.bytes) }));
  if (repeat) lines.push(t("repeated"));
  return lines;
}

/** What the sender must know without looking for it: the model has none of it or only part, the
 * provider refused it, or it is a picture that the model is not shown.
 * @param {Reading} reading */
export function shortfall({ name, kind, reader, passed = [], text }) {
  const obstacle = passed.find(([tried]) => tried === "provider")?.[1] ?? "";
  const unseen = obstacle === "refused" || (kind === "image" && obstacle === "unsupported");
  const lacks = [
    unseen && t("notSent", { obstacle: term("obstacle", obstacle) }),
    reader === "unavailable" && term("reader", reader),
    text?.cut && t("textCut", { size: size(text.bytes) }),
  ].filter(Boolean);
  return lacks.length ? [name, ...lacks].join(" · ") : "";
}

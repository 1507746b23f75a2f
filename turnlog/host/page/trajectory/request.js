// A request as it was sent, and how it stands to the one before.

/** @import {Diff} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
/** @import {Child} from "../ui/dom.js" */
import { indented } from "../api/blocks.js";
import { ApiError, request } from "../api/client.js";
import { button, codeBlock, switcher } from "../ui/controls.js";
import { element, fill } from "../ui/dom.js";
import { failureNotice } from "../ui/failures.js";
import { icon } from "../ui/icons.js";
import { save } from "../ui/saving.js";
import { t, term } from "../words/language.js";
import { hex, size } from "../words/quantities.js";

const UNASKED_BYTES = 2_000_000;
const SHOWN_CHARACTERS = 200_000;

/** @param {Session} session @param {number} number @param {{url: string, length: number}} sent */
export function requestSections(session, number, { url, length }) {
  const change = element(
    "section",
    { class: "fields diff" },
    element("p", { class: "hint" }, t(number > 1 ? "loading" : "firstRequest")),
  );
  if (number > 1)
    load(
      change,
      session.get(`diff?first=${number - 1}&second=${number}`).then(comparison),
      t("diffErased"),
    );
  const body = element("section", { class: "fields bytes" });
  const show = () => load(body, exactBytes(session, number, url), t("requestErased"));
  if (length > UNASKED_BYTES) fill(body, button(t("loadRequest", { size: size(length) }), show));
  else show();
  return [change, body];
}

export function erasedRequest() {
  return element("p", { class: "hint" }, t("requestErased"));
}

/** @param {Element} section @param {Promise<Child[]>} content
 * @param {string} instead What to say if it was erased. */
async function load(section, content, instead) {
  const failed = (/** @type {unknown} */ error) => {
    const failure = ApiError.from(error);
    return failure.code === "ERASED"
      ? element("p", { class: "hint" }, instead)
      : failureNotice(failure);
  };
  fill(section, await content.catch(failed));
}

/** @param {[string, string | null | undefined][]} pairs */
function factList(pairs) {
  const known = pairs.filter(([, value]) => value);
  return element(
    "dl",
    {},
    known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}

/** @param {Diff} diff */
function comparison({ earlier, relation, shared_bytes, path, before, after, cause }) {
  const badge = element(
    "span",
    { class: `badge ${relation === "breaks" ? "warn" : "good"}` },
    term("relation", relation),
  );
  return [
    element("header", {}, element("h3", {}, t("against", { n: earlier })), badge),
    factList([
      [t("shared"), t("bytes", { n: shared_bytes })],
      [t("difference"), path],
      [
        t("cause"),
        cause && [t("event", cause), cause.type, cause.reason].filter(Boolean).join(" · "),
      ],
    ]),
    before && element("del", { title: t("before") }, before),
    after && element("ins", { title: t("after") }, after),
  ];
}

/** @param {Session} session @param {number} number @param {string} url */
async function exactBytes(session, number, url) {
  const bytes = await (await request(`${session.path}/requests/${number}`)).arrayBuffer();
  const text = new TextDecoder().decode(bytes);
  const download = () => save(bytes, "application/json", `${session.name}-request-${number}.json`);
  return [
    element(
      "header",
      {},
      element("h3", {}, t("request", { n: number })),
      button([icon("download"), t("download")], download),
    ),
    factList([
      ["POST", url],
      [t("size"), t("bytes", { n: bytes.byteLength })],
      ["SHA-256", await digest(bytes)],
    ]),
    switcher([
      [t("exact"), () => excerpt(text)],
      [t("formatted"), () => excerpt(indented(text))],
    ]),
  ];
}

/** @param {string} text */
function excerpt(text) {
  const cut = text.length > SHOWN_CHARACTERS && element("p", { class: "hint" }, t("previewCut"));
  return [codeBlock(text.slice(0, SHOWN_CHARACTERS)), cut];
}

/** Empty on a host reached over plain HTTP, where browsers offer no hashing. @param {ArrayBuffer} bytes */
async function digest(bytes) {
  return hex(new Uint8Array((await crypto.subtle?.digest("SHA-256", bytes)) ?? []));
}

/** @import {Listing} from "../api/types.js" */
/** @import {Row} from "../ui/dom.js" */
import { call } from "../api/client.js";
import { link, route } from "../state/route.js";
import { button } from "../ui/controls.js";
import { element, reconcile } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { t } from "../words/language.js";
import { recency } from "../words/quantities.js";
import { brand, preferences } from "./appearance.js";

const SHOWN = 100;

/** @returns {Promise<string>} Its name. */
export async function createSession() {
  return (await call("POST", "/api/sessions", {})).id;
}

export class Sidebar {
  /** The latest first. @type {Listing[]} */
  sessions = [];
  #list = element("div", { class: "sessions" });
  #search = element("input", {
    type: "search",
    placeholder: t("findSession"),
    "aria-label": t("findSession"),
    oninput: () => this.#draw(),
  });

  /** @param {() => void} restart */
  constructor(restart) {
    const create = button(
      [icon("plus"), t("newSession")],
      async () => (location.hash = link(await createSession())),
    );
    this.node = element(
      "nav",
      { class: "sidebar", "aria-label": t("sessions") },
      brand(),
      create,
      this.#search,
      this.#list,
      preferences(restart),
    );
  }

  async refresh() {
    this.#draw();
    /** @type {Listing[]} */
    const sessions = await call("GET", "/api/sessions");
    this.sessions = sessions
      .reverse()
      .sort((a, b) => Date.parse(b.updated) - Date.parse(a.updated));
    this.#draw();
  }

  #draw() {
    const wanted = this.#search.value.trim().toLowerCase();
    const found = this.sessions.filter(({ name }) => name.toLowerCase().includes(wanted));
    const shown = found.slice(0, SHOWN);
    const more = found.length - shown.length;
    /** @type {Row[]} */
    const rows = shown.map((session) => [
      `${session.name} ${session.held} ${recency(session.updated)}`,
      () => item(session),
    ]);
    reconcile(this.#list, [
      ...rows,
      more > 0 && [`${more}`, () => element("small", {}, t("moreSessions", { n: more }))],
    ]);
    const open = route().session;
    this.#list
      .querySelectorAll("a")
      .forEach((node, at) => (node.ariaCurrent = shown[at].name === open ? "page" : null));
  }
}

export function heldBadge() {
  return element("span", { class: "badge warn" }, t("onHold"));
}

/** @param {Listing} session */
function item({ name, updated, forked_from, child_of, held }) {
  const origin = child_of ? t("subagent") : forked_from && t("forkOf", { name: forked_from });
  const label = element("span", { class: "gist" }, name, origin && element("small", {}, origin));
  return element(
    "a",
    { href: link(name), title: name },
    label,
    held && heldBadge(),
    element("time", { datetime: updated }, recency(updated)),
  );
}

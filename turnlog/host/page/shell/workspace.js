// The list of sessions, beside the one that the address names.

/** @import {Host} from "../api/types.js" */
/** @import {View} from "../state/route.js" */
import { ApiError } from "../api/client.js";
import { chat } from "../chat/chat.js";
import { discardDraft } from "../state/draft.js";
import { link, route } from "../state/route.js";
import { Session } from "../state/session.js";
import { trajectory } from "../trajectory/trajectory.js";
import { button, iconButton } from "../ui/controls.js";
import { element, fill } from "../ui/dom.js";
import { failureNotice } from "../ui/failures.js";
import { t } from "../words/language.js";
import { createSession, heldBadge, Sidebar } from "./sidebar.js";

/** @type {View[]} */
const VIEWS = ["chat", "trajectory"];

/** @param {Host} host @param {() => void} restart @param {AbortSignal} signal */
export function workspace(host, restart, signal) {
  const sidebar = new Sidebar(restart);
  const main = element("main");
  const scrim = element("div", { class: "scrim", onclick: () => drawer(false) });
  const node = element("div", { class: "workspace" }, sidebar.node, scrim, main);
  const relist = () => sidebar.refresh().catch(() => {}); // The open session reports an outage.
  let opened = new AbortController();
  /** @type {{name: string, show: (view: View) => void} | null} */
  let current = null;

  /** At phone width the sidebar is a drawer. @param {boolean} open */
  function drawer(open) {
    node.classList.toggle("drawer", open);
    main.inert = open;
    if (open) sidebar.node.querySelector("button")?.focus();
  }

  const menu = () => iconButton("menu", t("sessions"), () => drawer(true), "narrow-only");

  /** @param {Session} session @param {AbortSignal} open */
  function present(session, open) {
    const model = element("small", { class: "model" });
    const offline = element("span", { class: "badge warn", role: "status" }, t("reconnecting"));
    const held = heldBadge();
    const tabs = VIEWS.map((view) => element("a", { href: link(session.name, view) }, t(view)));
    const title = element("div", { class: "title" }, element("h1", {}, session.name), model);
    const head = element(
      "header",
      { class: "top" },
      menu(),
      title,
      held,
      offline,
      element("nav", { class: "segments" }, tabs),
    );
    let { running, hold } = session;
    session.watch(() => {
      model.textContent = session.standing.model;
      offline.hidden = session.connected;
      held.hidden = !session.hold;
      if (running !== session.running || !hold !== !session.hold) relist();
      ({ running, hold } = session);
    }, open);

    let shown = new AbortController();
    open.addEventListener("abort", () => shown.abort());
    return (/** @type {View} */ view) => {
      shown.abort();
      shown = new AbortController();
      tabs.forEach((tab, at) => (tab.ariaCurrent = VIEWS[at] === view ? "page" : null));
      if (!head.isConnected) fill(main, head);
      head.nextElementSibling?.remove();
      main.append(
        view === "chat"
          ? chat(session, host.commands, shown.signal)
          : trajectory(session, shown.signal),
      );
      if (matchMedia("(hover: hover)").matches) main.querySelector("textarea")?.focus();
    };
  }

  /** In place of a session. @param {...Node} content */
  function gate(...content) {
    fill(
      main,
      element("header", { class: "top" }, menu()),
      element("div", { class: "gate" }, content),
    );
  }

  /** Drop all that is shown of a session, and read again what is left of it, if anything is.
   * @param {string} name @param {boolean} whole */
  function erased(name, whole) {
    opened.abort();
    current = null;
    for (const node of document.querySelectorAll("dialog:not([aria-busy]), .toast")) node.remove();
    if (!whole) {
      gate();
      return navigate();
    }
    discardDraft(name);
    history.replaceState(null, "", link(""));
    document.title = "turnlog";
    gate(element("p", { role: "status" }, t("sessionErased")));
    return relist();
  }

  async function navigate() {
    let { session: name } = route();
    drawer(false);
    if (current && current.name === name) return current.show(route().view);
    opened.abort();
    current = null;
    const open = (opened = new AbortController()).signal;
    try {
      if (!name) {
        await sidebar.refresh();
        name = sidebar.sessions.find(({ child_of }) => !child_of)?.name ?? (await createSession());
        open.throwIfAborted();
        history.replaceState(null, "", link(name));
      }
      relist();
      main.inert = true; // What is typed now must not go to the session that is being left.
      const session = await Session.open(name, open, (whole) => erased(name, whole));
      current = { name, show: present(session, open) };
      main.inert = false;
      document.title = `${name} · turnlog`;
      current.show(route().view);
    } catch (error) {
      if (open.aborted) return;
      main.inert = false;
      gate(failureNotice(ApiError.from(error)), button(t("retry"), navigate));
    }
  }

  sidebar.node.onclick = ({ target }) =>
    void (target instanceof Element && target.closest("a") && drawer(false));
  sidebar.node.onkeydown = ({ key }) => void (key === "Escape" && drawer(false));
  addEventListener("hashchange", navigate, { signal });
  addEventListener("focus", relist, { signal });
  signal.addEventListener("abort", () => opened.abort());
  navigate();
  return node;
}

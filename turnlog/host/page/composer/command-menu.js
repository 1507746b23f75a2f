// Choosing a command only writes its name into the draft. It submits nothing.

/** @import {Command} from "../api/types.js" */
/** @import {Draft} from "../state/draft.js" */
import { element, fill } from "../ui/dom.js";
import { t, term } from "../words/language.js";

export class CommandMenu {
  node = element("ul", {
    class: "menu",
    id: "commands",
    role: "listbox",
    "aria-label": t("commands"),
    hidden: true,
  });
  /** @type {Command[]} */
  #offered = [];
  #at = 0;

  /** @param {Command[]} commands @param {HTMLTextAreaElement} input @param {Draft} draft */
  constructor(commands, input, draft) {
    this.commands = commands;
    this.input = input;
    this.draft = draft;
    input.setAttribute("aria-controls", this.node.id);
    input.addEventListener("input", () => this.#offer(this.#completions()));
    input.addEventListener("blur", () => this.#offer([]));
    this.node.onmousedown = (event) => event.preventDefault(); // The input keeps the focus.
  }

  open() {
    this.input.focus();
    this.#offer(this.commands);
  }

  /** Whether the menu used the key. @param {string} key */
  press(key) {
    const { length } = this.#offered;
    if (!length) return false;
    if (key === "Escape") this.#offer([]);
    else if (key === "Enter" || key === "Tab") this.#choose(this.#offered[this.#at]);
    else if (key === "ArrowDown") this.#offer(this.#offered, (this.#at + 1) % length);
    else if (key === "ArrowUp") this.#offer(this.#offered, (this.#at + length - 1) % length);
    else return false;
    return true;
  }

  #completions() {
    const typed = this.input.value;
    return typed ? this.commands.filter(({ name }) => `/${name}`.startsWith(typed)) : [];
  }

  /** @param {Command} command */
  #choose({ name }) {
    const rest = this.input.value.replace(/^\/[a-z0-9-]*( +|$)/, "");
    this.draft.write((this.input.value = `/${name} ${rest}`));
    this.#offer([]);
  }

  /** @param {Command[]} commands */
  #offer(commands, at = 0) {
    this.#offered = commands;
    this.#at = at;
    this.node.hidden = !commands.length;
    fill(
      this.node,
      commands.map((command, index) => this.#option(command, index === at)),
    );
    this.input.setAttribute(
      "aria-activedescendant",
      commands.length ? `command-${commands[at].name}` : "",
    );
  }

  /** @param {Command} command @param {boolean} selected */
  #option(command, selected) {
    const { name, help } = command;
    const [, usage = "", about = help] = /^(\[.*\])\s+(.*)/.exec(help) ?? [];
    return element(
      "li",
      {
        id: `command-${name}`,
        role: "option",
        "aria-selected": `${selected}`,
        onclick: () => this.#choose(command),
      },
      element(
        "div",
        {},
        element("strong", {}, `/${name}`),
        element("code", {}, usage),
        element("small", {}, term("command", name, about)),
      ),
      command.accepts_attachments && element("span", { class: "badge" }, t("takesFiles")),
    );
  }
}

/** @import {Command, Mode} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
import { button, iconButton } from "../ui/controls.js";
import { element, reconcile } from "../ui/dom.js";
import { failureNotice } from "../ui/failures.js";
import { t, term } from "../words/language.js";
import { CommandMenu } from "./command-menu.js";
import { rail } from "./rail.js";

/** @type {Mode[]} */
const MODES = ["queue", "follow_up", "steer"];

/** @param {Session} session @param {Command[]} commands @param {AbortSignal} signal */
export function composer(session, commands, signal) {
  const { draft } = session;
  const takesFiles = !session.standing.is_child;
  const input = element("textarea", { rows: 1, "aria-label": t("message") });
  const menu = new CommandMenu(commands, input, draft);
  const picker = element("input", {
    type: "file",
    multiple: true,
    hidden: true,
    disabled: !takesFiles,
  });
  const attach = iconButton("attach", t(takesFiles ? "attach" : "noChildAttachments"), () =>
    picker.click(),
  );
  const slash = iconButton("command", t("commands"), () => menu.open());
  const modes = MODES.map((value) => element("option", { value }, term("mode", value)));
  const mode = element("select", { "aria-label": t("when"), title: t("when") }, modes);
  const held = element(
    "small",
    { role: "status" },
    t("held"),
    button(t("dontSend"), () => draft.release(), "button quiet"),
  );
  const stop = iconButton("stop", t("stop"), () => session.post("cancel"), "round");
  const send = iconButton("send", t("send"), submit, "round primary");
  const notices = element("div");
  attach.disabled = !takesFiles;

  function submit() {
    const busy = session.running || draft.echoes.length > 0;
    draft.submit(session.running ? MODES[mode.selectedIndex] : "queue", busy ? "dock" : "chat");
    draw(); // At once, or a key pressed within this frame would bring the sent text back.
    input.focus();
  }

  function draw() {
    const { failure } = draft;
    if (input.value !== draft.text) input.value = draft.text;
    input.readOnly = slash.disabled = !!draft.held || draft.commanding;
    input.placeholder = t(session.running ? "placeholderBusy" : "placeholder");
    send.disabled = draft.empty || input.readOnly;
    held.hidden = !draft.held;
    stop.hidden = !session.running && !session.standing.approvals.length;
    mode.hidden = !session.running;
    reconcile(notices, [failure && [failure.code + failure.message, () => failureNotice(failure)]]);
  }

  /** For browsers that cannot size the input to its text by CSS. */
  function fit() {
    if (CSS.supports("field-sizing", "content")) return;
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight}px`;
  }

  input.oninput = () => draft.write(input.value);
  input.onkeydown = (event) => {
    if (event.isComposing || event.keyCode === 229) return; // An input method is using the key.
    if (event.shiftKey) return;
    if (menu.press(event.key)) return event.preventDefault();
    if (event.key !== "Enter") return;
    event.preventDefault();
    submit();
  };
  input.onpaste = (event) => {
    const pasted = event.clipboardData;
    if (!takesFiles || !pasted?.files.length) return;
    // Office programs put a picture of the selection beside its text. The text is what was meant.
    if (pasted.types.includes("text/html") && pasted.getData("text/plain")) return;
    event.preventDefault();
    draft.attach(pasted.files);
  };
  picker.onchange = () => {
    draft.attach(picker.files ?? []);
    picker.value = "";
    input.focus();
  };
  session.watch(draw, signal);
  draft.watch(draw, signal);
  draft.watch(fit, signal);

  const tools = element(
    "div",
    { class: "tools" },
    attach,
    slash,
    picker,
    element("span", { class: "gap" }),
    held,
    mode,
    stop,
    send,
  );
  const box = element(
    "div",
    { class: "composer" },
    menu.node,
    rail(session, input, signal),
    input,
    tools,
  );
  return element("div", {}, notices, box);
}

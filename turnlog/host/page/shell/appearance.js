import { remember, setting } from "../state/settings.js";
import { button, iconButton } from "../ui/controls.js";
import { element } from "../ui/dom.js";
import { language, t } from "../words/language.js";

/** With nothing chosen, the page follows the browser. */
export function applyPreferences() {
  document.documentElement.lang = language() === "zh" ? "zh-Hans" : "en";
  document.documentElement.style.colorScheme = setting("theme");
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (setting("theme") || system) === "dark" ? "light" : "dark";
  remember("theme", next === system ? "" : next);
  applyPreferences();
}

/** @param {() => void} restart Draws the page again. Drafts and uploads are not disturbed. */
export function preferences(restart) {
  const switchLanguage = () => {
    remember("language", language() === "zh" ? "en" : "zh");
    restart();
  };
  return element(
    "footer",
    {},
    button(t("otherLanguage"), switchLanguage, "button quiet"),
    iconButton("theme", t("theme"), switchTheme),
  );
}

export function brand() {
  return element(
    "div",
    { class: "brand" },
    element("img", { src: "/page/icon.svg", alt: "" }),
    "turnlog",
  );
}

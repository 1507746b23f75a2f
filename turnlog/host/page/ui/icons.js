const SVG = "http://www.w3.org/2000/svg";

const PATHS = {
  attach:
    "M19 11l-7.5 7.5a4.6 4.6 0 0 1-6.5-6.5l8-8a3.1 3.1 0 0 1 4.4 4.4l-8 8a1.5 1.5 0 0 1-2.2-2.2l7.3-7.2",
  check: "M5 12.5l4.5 4.5L19 7.5",
  chevron: "M9.5 6l6 6-6 6",
  close: "M6.5 6.5l11 11m0-11l-11 11",
  command: "M15 5L9 19",
  copy: "M9 9h10v11H9zM5 15V4h10",
  document:
    "M7.5 3H14l5 5v10.5a2.5 2.5 0 0 1-2.5 2.5h-9A2.5 2.5 0 0 1 5 18.5v-13A2.5 2.5 0 0 1 7.5 3zM14 3v5h5M9 13h6M9 17h4",
  download: "M12 4v11m-4.5-4.5L12 15l4.5-4.5M5 20h14",
  fork: "M7 4v16M17 4v3c0 5-10 3-10 9",
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  retry: "M19 12a7 7 0 1 1-2.5-5.4L19 9m0-5v5h-5",
  send: "M12 19V5m-6 6l6-6 6 6",
  stop: "M8 8h8v8H8z",
  theme: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zv16m0-12h6.5M12 12h8m-8 4h6.5",
  warning: "M12 4l9 16H3zM12 10.5v4m0 2.7v.1",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}

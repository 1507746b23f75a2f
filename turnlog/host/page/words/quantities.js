import { language } from "./language.js";

const UNITS = ["B", "kB", "MB", "GB", "TB"];

/** @param {number} bytes */
export function size(bytes) {
  let unit = 0;
  for (; bytes >= 999.5 && unit < UNITS.length - 1; unit++) bytes /= 1000;
  return `${Number(bytes.toFixed(bytes < 100 ? 1 : 0))} ${UNITS[unit]}`;
}

/** @type {Map<string, Intl.DateTimeFormat>} Making a format costs far more than using one. */
const formats = new Map();

/** @param {string} time @param {Intl.DateTimeFormatOptions} options */
function formatted(time, options) {
  const key = JSON.stringify([language(), options]);
  const format =
    formats.get(key) ?? new Intl.DateTimeFormat(language(), { ...options, hourCycle: "h23" });
  formats.set(key, format);
  return format.format(new Date(time));
}

/** @param {string} time */
export function clock(time) {
  return formatted(time, { timeStyle: "medium" });
}

/** @param {string} time */
export function moment(time) {
  return formatted(time, { dateStyle: "medium", timeStyle: "medium" });
}

/** The time if it is today, and otherwise the day. @param {string} time */
export function recency(time) {
  const today = new Date(time).toDateString() === new Date().toDateString();
  return formatted(time, today ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

/** @param {Uint8Array} bytes */
export function hex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @import {Attachment, Block, Entry} from "./types.js" */

/** @param {Block[]} blocks */
export function textOf(blocks) {
  return blocks.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n\n");
}

/** @param {Block[]} blocks @returns {Attachment[]} */
export function attachmentsOf(blocks) {
  return blocks.filter((block) => block.type === "file" || block.type === "image");
}

/** @param {Block[]} blocks */
export function callsOf(blocks) {
  return blocks.filter((block) => block.type === "tool_call");
}

/** Whether it holds another program's messages. @param {Entry} entry */
export function isRecorded({ type }) {
  return ["request/recorded", "response/recorded", "items/added"].includes(type);
}

/** JSON laid out for reading. Anything else is returned as it is. @param {string} text */
export function indented(text) {
  try {
    return JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    return text;
  }
}

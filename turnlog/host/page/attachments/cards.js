// An attachment looks the same in the rail, the dock and the chat. Only its size differs.

/** @import {Attachment} from "../api/types.js" */
/** @import {Session} from "../state/session.js" */
/** @import {Upload} from "../state/uploads.js" */
import { button } from "../ui/controls.js";
import { element } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { t } from "../words/language.js";
import { size } from "../words/quantities.js";
import { openPreview } from "./preview.js";

const LARGE_IMAGE_PIXELS = 360;

/** @param {string} name @param {number} bytes */
export function facts(name, bytes) {
  const extension = /.\.([^.\s]{1,8})$/.exec(name)?.[1].toUpperCase();
  return `${extension ?? t("file")} · ${size(bytes)}`;
}

/** @param {string} name @param {number} bytes @param {string} picture An address, for an image. */
function face(name, bytes, picture) {
  if (picture) return [element("img", { src: picture, alt: name })];
  const label = [
    element("span", { class: "name" }, name),
    element("small", {}, facts(name, bytes)),
  ];
  return [icon("document"), element("span", { class: "label" }, label)];
}

/** @param {Session} session @param {Attachment} block @param {string} [picture] */
export function storedCard(session, block, picture) {
  picture =
    block.type === "image"
      ? picture || session.attachmentUrl(block.attachment_id, "inline", block.name)
      : "";
  const open = () => openPreview(session, block);
  const card = button(face(block.name, block.bytes, picture), open, picture ? "tile" : "card");
  card.title = block.name;
  card.ariaLabel = t("previewFile", { name: block.name });
  return card;
}

/** Until the host has looked at the file, its media type decides between a tile and a card.
 * @param {Session} session @param {Upload} upload */
export function uploadCard(session, { file, staged, thumbnail, failure }) {
  if (staged) return storedCard(session, staged.block, thumbnail);
  const picture = failure ? "" : thumbnail;
  return element(
    "div",
    { class: picture ? "tile" : "card", title: file.name },
    face(file.name, file.size, picture),
  );
}

/** The attachments of one message, in order.
 * @param {Session} session @param {Attachment[]} blocks @param {"flow" | "compact"} look */
export function attachmentRow(session, blocks, look) {
  if (!blocks.length) return null;
  const cards = blocks.map((block) => storedCard(session, block));
  const [first] = blocks;
  if (look === "flow" && blocks.length === 1 && first.type === "image") {
    // Its room is kept before it loads, so that the chat does not jump.
    const scale = Math.min(1, LARGE_IMAGE_PIXELS / Math.max(first.width, first.height));
    cards[0].classList.add("large");
    cards[0].style.width = `${first.width * scale}px`;
    cards[0].style.aspectRatio = `${first.width} / ${first.height}`;
  }
  return element("div", { class: look }, cards);
}

// What the user has written for a session and the log does not hold yet. It outlives the view.

/** @import {Entry, Failure, Mode} from "../api/types.js" */
import { ApiError, call, sessionPath } from "../api/client.js";
import { hex } from "../words/quantities.js";
import { Upload } from "./uploads.js";
import { Watched } from "./watched.js";

const COMMAND = /^\/[a-z][a-z0-9-]*(\s|$)/;

/**
 * A message that is shown before the log has it.
 * @typedef {object} Echo
 * @property {string} id
 * @property {string} text
 * @property {Upload[]} uploads
 * @property {Mode} mode
 * @property {"chat" | "dock"} place
 * @property {boolean} accepted
 */

/** @type {Map<string, Draft>} */
const drafts = new Map();

/** @param {string} session */
export function draftOf(session) {
  const draft = drafts.get(session) ?? new Draft(session);
  drafts.set(session, draft);
  return draft;
}

/** For a session that was erased, whose name another may take. @param {string} session */
export function discardDraft(session) {
  const { uploads = [], echoes = [] } = drafts.get(session) ?? {};
  for (const upload of [...uploads, ...echoes.flatMap((echo) => echo.uploads)]) upload.discard();
  drafts.delete(session);
}

export class Draft extends Watched {
  text = "";
  /** @type {Upload[]} */
  uploads = [];
  /** @type {Echo[]} */
  echoes = [];
  /** @type {Failure | null} */
  failure = null;
  /** Send was pressed, and waits for the uploads. @type {Pick<Echo, "mode" | "place"> | null} */
  held = null;
  commanding = false;
  /** The last message that failed. It may have been logged, so a retry keeps its id. */
  #failed = { content: "", id: "" };
  /** Messages go one at a time, so that they are logged in order. */
  #sending = Promise.resolve();

  /** @param {string} session */
  constructor(session) {
    super();
    this.session = session;
  }

  get empty() {
    return !this.text.trim() && !this.uploads.length;
  }

  /** @param {string} text */
  write(text) {
    this.text = text;
    this.changed();
  }

  /** @param {Iterable<File>} files */
  attach(files) {
    for (const file of files) {
      const upload = new Upload(this.session, file, () => this.#proceed());
      this.uploads.push(upload);
      upload.enqueue();
    }
  }

  /** Removing a card also calls off a send that was waiting. @param {Upload} upload */
  remove(upload) {
    this.held = this.failure = null;
    this.uploads = this.uploads.filter((other) => other !== upload);
    upload.discard();
    this.changed();
  }

  /** @param {Mode} mode @param {Echo["place"]} place */
  submit(mode, place) {
    if (this.empty || this.commanding) return;
    this.failure = null;
    this.held = { mode, place };
    this.#proceed();
  }

  release() {
    this.held = null;
    this.changed();
  }

  /** Retire the echo that this event replaces. @param {Entry} entry */
  observe({ type, event }) {
    for (const echo of this.echoes) {
      const mine = echo.id === (event?.submission ?? event?.id);
      if (mine && (type !== "inbox/added" || echo.place === "dock")) this.#retire(echo);
      else if (mine) echo.accepted = true;
      else if (type === "user/message" && echo.accepted) this.#retire(echo); // It has to queue.
    }
  }

  /** For a view that is about to read the log afresh. */
  retireAccepted() {
    for (const echo of this.echoes) if (echo.accepted) this.#retire(echo);
  }

  /** @param {Echo} echo */
  #retire(echo) {
    this.echoes = this.echoes.filter((other) => other !== echo);
    for (const upload of echo.uploads) upload.discard();
    this.changed();
  }

  #proceed() {
    this.changed();
    const { held, uploads } = this;
    const failed = uploads.filter((upload) => upload.failure).map((upload) => upload.file.name);
    if (!held || !(failed.length || uploads.every((upload) => upload.staged))) return;
    this.held = null;
    if (failed.length) this.failure = new ApiError("UPLOAD_UNFINISHED", failed.join(", "));
    else if (COMMAND.test(this.text)) this.#command();
    else this.#message(held);
  }

  async #command() {
    const uploads = [...this.uploads];
    this.commanding = true;
    try {
      await this.#post("commands", { line: this.text }, uploads);
      this.text = "";
      for (const upload of uploads) this.remove(upload);
    } catch (error) {
      this.#fail(error, uploads);
    }
    this.commanding = false;
    this.changed();
  }

  /** @param {Pick<Echo, "mode" | "place">} route */
  #message({ mode, place }) {
    const { text: typed, uploads } = this;
    const text = typed.replace(/^\/\//, "/");
    const content = JSON.stringify([text, uploads.map((upload) => upload.id)]);
    const id = this.#failed.content === content ? this.#failed.id : randomId();
    const retry = id === this.#failed.id;
    const echo = { id, text, uploads, mode, place, accepted: false };
    this.#failed = { content: "", id: "" };
    this.echoes = [...this.echoes, echo];
    this.text = "";
    this.uploads = [];
    this.#sending = this.#sending.then(async () => {
      try {
        await this.#post("messages", { id, text, mode }, uploads);
        echo.accepted = true;
        if (retry) this.#retire(echo); // Its event may have gone by already.
      } catch (error) {
        if (echo.accepted || !this.echoes.includes(echo)) return; // Only the answer was lost.
        this.echoes = this.echoes.filter((other) => other !== echo);
        this.text = [typed, this.text].filter(Boolean).join("\n\n");
        this.uploads = [...uploads, ...this.uploads];
        this.#failed = { content, id };
        this.#fail(error, uploads);
      }
    });
  }

  /** @param {string} path @param {object} body @param {Upload[]} uploads */
  #post(path, body, uploads) {
    const receipts = uploads.map((upload) => upload.staged?.receipt);
    return call("POST", `${sessionPath(this.session)}/${path}`, { ...body, receipts });
  }

  /** @param {unknown} error @param {Upload[]} uploads */
  #fail(error, uploads) {
    this.held = null;
    this.failure = ApiError.from(error);
    if (this.failure.code === "FILE_NOT_STAGED") for (const upload of uploads) upload.enqueue();
    this.changed();
  }
}

/** `crypto.randomUUID` is missing on a host reached over plain HTTP. */
function randomId() {
  return hex(crypto.getRandomValues(new Uint8Array(12)));
}

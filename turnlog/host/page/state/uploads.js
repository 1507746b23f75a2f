// One first-in, first-out queue for the whole page, so transfers outlive the view that began them.

/** @import {Failure, Staged} from "../api/types.js" */
import { ApiError, authorization, sessionPath } from "../api/client.js";

/** Those that every browser draws. SVG is a document that can hold script, so it gets a card. */
const PICTURES = ["image/png", "image/jpeg", "image/webp", "image/gif"];

/** @type {Upload[]} */
const waiting = [];
/** @type {Map<Upload, Worker>} */
const active = new Map();
let concurrency = 2;
let count = 0;

/** @param {number} limit */
export function limitUploads(limit) {
  concurrency = limit;
}

export function uploading() {
  return active.size > 0;
}

export class Upload {
  id = ++count;
  /** @type {"waiting" | "sending" | "ready" | "failed"} */
  state = "waiting";
  loaded = 0;
  /** @type {Staged | null} */
  staged = null;
  /** @type {Failure | null} */
  failure = null;

  /** @param {string} session @param {File} file @param {() => void} changed */
  constructor(session, file, changed) {
    this.url = `${sessionPath(session)}/uploads?name=${encodeURIComponent(file.name)}`;
    this.file = file;
    this.changed = changed;
    this.thumbnail = PICTURES.includes(file.type) ? URL.createObjectURL(file) : "";
  }

  enqueue() {
    if (active.has(this) || waiting.includes(this)) return;
    this.state = "waiting";
    this.loaded = 0;
    this.staged = this.failure = null;
    waiting.push(this);
    advance();
    this.changed();
  }

  /** Skip the transfer if it waits, and abort it if it runs. */
  discard() {
    if (waiting.includes(this)) waiting.splice(waiting.indexOf(this), 1);
    release(this);
    URL.revokeObjectURL(this.thumbnail);
  }
}

function advance() {
  for (let next; active.size < concurrency && (next = waiting.shift());) start(next);
}

/** @param {Upload} upload */
function release(upload) {
  active.get(upload)?.terminate();
  active.delete(upload);
  advance();
}

/** @param {Upload} upload */
function start(upload) {
  const worker = new Worker(new URL("../api/upload-worker.js", import.meta.url));
  active.set(upload, worker);
  worker.onerror = () => finish(upload, 0, "");
  worker.onmessage = ({ data }) => {
    if ("status" in data) return finish(upload, data.status, data.body);
    upload.loaded = data.loaded;
    upload.changed();
  };
  worker.postMessage({ url: upload.url, authorization: authorization(), file: upload.file });
  upload.state = "sending";
  upload.changed();
}

/** @param {Upload} upload @param {number} status @param {string} body */
function finish(upload, status, body) {
  release(upload);
  if (status === 201) upload.staged = JSON.parse(body);
  else upload.failure = status ? ApiError.refusal(status, body) : new ApiError("UPLOAD_BROKEN");
  upload.state = upload.staged ? "ready" : "failed";
  upload.changed();
}

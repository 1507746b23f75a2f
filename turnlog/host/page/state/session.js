// The open session: its latest events, kept current by the stream.

/** @import {Entry, Failure, Hold, Standing} from "../api/types.js" */
import { call, sessionPath } from "../api/client.js";
import { follow } from "../api/stream.js";
import { draftOf } from "./draft.js";
import { Watched } from "./watched.js";

const PAGE = 100;
const ENDS_REPLY = ["assistant/message", "request/failed", "context/compacted"];

export class Session extends Watched {
  /** @type {Entry[]} */
  entries = [];
  /** The reply that is being streamed. */
  reply = { request: 0, text: "" };
  /** @type {Failure | null} */
  failure = null;
  /** @type {Hold | null} */
  hold = null;
  connected = true;
  #erased;
  #answered = 0;
  #ticket = "";
  #stale = false;
  #refreshing = false;

  /** @param {string} name @param {AbortSignal} signal Closes it.
   * @param {(whole: boolean) => void} erased Told when it holds what the log no longer does. */
  static async open(name, signal, erased) {
    draftOf(name).retireAccepted();
    const path = sessionPath(name);
    const [standing, entries, ticket, { hold }] = await Promise.all([
      call("GET", path),
      call("GET", `${path}/events?limit=${PAGE}`),
      call("POST", `${path}/tickets`),
      call("GET", `${path}/hold`),
    ]);
    signal.throwIfAborted();
    const session = new Session(name, standing, (whole) => signal.aborted || erased(whole));
    session.hold = hold;
    addEventListener("focus", () => session.refreshHold().catch(() => {}), { signal });
    session.#ticket = ticket.ticket;
    for (const entry of entries) session.#add(entry);
    const renewal = setInterval(() => session.#renewQuietly(), (1000 * ticket.expires_in) / 3);
    signal.addEventListener("abort", () => clearInterval(renewal));
    follow(`${path}/stream`, session, signal);
    if (standing.version < session.version) session.#refresh();
    return session;
  }

  /** @param {string} name @param {Standing} standing @param {(whole: boolean) => void} erased */
  constructor(name, standing, erased) {
    super();
    this.#erased = erased;
    this.name = name;
    this.path = sessionPath(name);
    this.draft = draftOf(name);
    this.standing = standing;
    this.running = standing.running;
  }

  get version() {
    return this.entries.at(-1)?.version ?? 0;
  }

  get hasOlder() {
    return this.entries[0]?.version > 1;
  }

  /** The waiting messages, with the events that are newer than `standing` applied. */
  get inbox() {
    let { inbox } = this.standing;
    const known = this.entries.findLastIndex((entry) => entry.version <= this.standing.version);
    for (const { type, event } of this.entries.slice(known + 1)) {
      if (type === "inbox/added") inbox = [...inbox, event];
      if (type === "inbox/removed" || type === "user/message") {
        inbox = inbox.filter(({ id }) => id !== (event.submission ?? event.id));
      }
    }
    return inbox;
  }

  /** @param {string} path @returns {Promise<any>} */
  get(path) {
    return call("GET", `${this.path}/${path}`);
  }

  /** @param {string} path @param {object} [body] @returns {Promise<any>} */
  post(path, body) {
    return call("POST", `${this.path}/${path}`, body);
  }

  async loadOlder() {
    const before = this.entries[0].version;
    const older = await this.get(`events?before=${before}&limit=${2 * PAGE}`);
    if (this.entries[0].version === before) this.entries = [...older, ...this.entries];
    this.changed();
  }

  /** A hold is logged outside the session, so its stream does not tell of one. */
  async refreshHold() {
    this.hold = (await this.get("hold")).hold;
    this.changed();
  }

  async renewTicket() {
    this.#ticket = (await this.post("tickets")).ticket;
  }

  /** @param {string} id @param {"inline" | "download"} how @param {string} name */
  attachmentUrl(id, how, name) {
    const query = new URLSearchParams({ ticket: this.#ticket, name });
    if (how === "inline") query.set("inline", "true");
    return `${this.path}/attachments/${id}?${query}`;
  }

  /** @param {string} name @param {any} data */
  hear(name, data) {
    if (name === "status" && data.error?.code === "SESSION_NOT_FOUND") return this.#erased(true);
    if (name === "logged" && data.type === "audit/erased") return this.#erased(false);
    if (name === "logged" && data.version > this.version) {
      this.#add(data);
      this.#refresh();
    } else if (name === "delta" && data.request > this.#answered) {
      const start = data.offset && data.request === this.reply.request ? this.reply.text : "";
      this.reply = { request: data.request, text: start + data.text };
    } else if (name === "status") {
      this.running = data.running;
      this.failure = data.error;
    }
    this.changed();
  }

  /** @param {boolean} connected */
  connection(connected) {
    if (connected && !this.connected) {
      this.#renewQuietly(); // The host may have restarted, and forgotten the ticket.
      this.#refresh();
      this.#checkIdentity().catch(() => {}); // The next reconnection tries again.
    }
    this.connected = connected;
    this.changed();
  }

  /** While it was cut off, it may have been erased, and its name given to a new session. */
  async #checkIdentity() {
    const [{ version, time }] = this.entries;
    const [same] = await this.get(`events?after=${version - 1}&limit=1`);
    if (same?.time !== time) this.#erased(true);
  }

  #renewQuietly() {
    this.renewTicket().catch(() => {}); // A reconnection tries again.
  }

  /** @param {Entry} entry */
  #add(entry) {
    this.entries.push(entry);
    this.draft.observe(entry);
    if (ENDS_REPLY.includes(entry.type)) this.#answered = entry.request ?? this.#answered;
    if (this.reply.request <= this.#answered) this.reply = { request: 0, text: "" };
  }

  /** However many events arrive, one fetch runs at a time, and the last one follows them all. */
  async #refresh() {
    this.#stale = true;
    if (this.#refreshing) return;
    this.#refreshing = true;
    while (this.#stale) {
      this.#stale = false;
      this.standing = await call("GET", this.path).catch(() => this.standing);
      this.changed();
    }
    this.#refreshing = false;
  }
}

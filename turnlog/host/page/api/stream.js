// Server-sent events through fetch, because EventSource cannot send the token.

import { ApiError, request } from "./client.js";

const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 5000;

/**
 * @typedef {object} Follower
 * @property {number} version The last event that it has.
 * @property {(name: string, data: any) => void} hear
 * @property {(connected: boolean) => void} connection
 */

/** Follow a stream, across broken connections, until `signal` aborts.
 * @param {string} path @param {Follower} follower @param {AbortSignal} signal */
export async function follow(path, follower, signal) {
  let wait = FIRST_WAIT_MS;
  while (!signal.aborted) {
    try {
      const headers = { "Last-Event-ID": String(follower.version) };
      const response = await request(path, { headers, signal });
      follower.connection(true);
      wait = FIRST_WAIT_MS;
      await read(response, (name, data) => signal.aborted || follower.hear(name, data));
    } catch (error) {
      // The session may have been erased meanwhile. For all else, the remedy is to connect again.
      if (ApiError.from(error).code === "SESSION_NOT_FOUND")
        follower.hear("status", { running: false, error });
    }
    follower.connection(false);
    await new Promise((resolve) => setTimeout(resolve, wait));
    wait = Math.min(2 * wait, LONGEST_WAIT_MS);
  }
}

/** @param {Response} response @param {(name: string, data: any) => unknown} hear */
export async function read(response, hear) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let name = "";
  let data = "";
  for (let chunk; (chunk = await reader?.read()) && !chunk.done;) {
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("event:")) name = line.slice(6).trim();
      else if (line.startsWith("data:")) data += line.slice(5);
      else if (!line.trim() && data) {
        hear(name, JSON.parse(data));
        name = data = "";
      }
    }
  }
}

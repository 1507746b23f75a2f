// Long calls, which tell how far they have come.

/** @import {Step} from "./types.js" */
import { ApiError, request, withJson } from "./client.js";
import { read } from "./stream.js";

/** @param {"GET" | "POST"} method @param {string} path @param {object | undefined} body
 * @param {(step: Step) => void} onStep @returns {Promise<any>} */
export async function job(method, path, body, onStep) {
  const options = withJson(body, { Accept: "text/event-stream" });
  const response = await request(path, { method, ...options });
  /** @type {Record<string, any>} */
  const outcome = {};
  await read(response, (name, data) =>
    name === "progress" ? onStep(data) : (outcome[name] = data),
  ).catch(() => {}); // Then there is no outcome.
  if (outcome.result) return outcome.result;
  throw new ApiError(outcome.error?.code ?? "UNREACHABLE", outcome.error?.message);
}

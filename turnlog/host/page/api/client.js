/** @import {Failure} from "./types.js" */
import { setting } from "../state/settings.js";

export class ApiError extends Error {
  /** @param {string} code @param {string} [message] */
  constructor(code, message = "") {
    super(message);
    this.code = code;
  }

  /** Anything thrown, as a failure to show. @param {unknown} error @returns {Failure} */
  static from(error) {
    return error instanceof ApiError ? error : new ApiError("INTERNAL", String(error));
  }

  /** @param {number} status @param {string} body */
  static refusal(status, body) {
    if (status === 401) dispatchEvent(new Event("token-refused"));
    try {
      const { code, message } = JSON.parse(body);
      if (code) return new ApiError(code, message);
    } catch {
      // A proxy answered, and not the host.
    }
    return new ApiError("INTERNAL", `HTTP ${status}`);
  }
}

export function authorization() {
  return `Bearer ${setting("token")}`;
}

/** @param {string} name */
export function sessionPath(name) {
  return `/api/sessions/${encodeURIComponent(name)}`;
}

/** @param {string} path @param {RequestInit} [options] */
export async function request(path, options = {}) {
  const headers = { ...options.headers, Authorization: authorization() };
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new ApiError("UNREACHABLE");
  });
  if (!response.ok) throw ApiError.refusal(response.status, await response.text());
  return response;
}

/** The options of a request that may have a body.
 * @param {object | undefined} body @param {Record<string, string>} [headers] @returns {RequestInit} */
export function withJson(body, headers = {}) {
  if (!body) return { headers };
  return {
    body: JSON.stringify(body),
    headers: { ...headers, "Content-Type": "application/json" },
  };
}

/** @param {"GET" | "POST" | "DELETE"} method @param {string} path @param {object} [body]
 * @returns {Promise<any>} */
export async function call(method, path, body) {
  const response = await request(path, { method, ...withJson(body) });
  return response.status === 204 ? null : response.json();
}

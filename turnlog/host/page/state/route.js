// The address says which session is open, and in which view: #session=NAME&view=trajectory

/** @typedef {"chat" | "trajectory"} View */

/** @returns {{session: string, view: View, token: string}} */
export function route() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return {
    session: fields.get("session") ?? "",
    view: fields.get("view") === "trajectory" ? "trajectory" : "chat",
    token: fields.get("token") ?? "",
  };
}

/** @param {string} session @param {View} [view] */
export function link(session, view = "chat") {
  return session
    ? `#${new URLSearchParams(view === "chat" ? { session } : { session, view })}`
    : "/";
}

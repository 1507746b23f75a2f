// The page of `turnlog serve`.
//
// api/ talks to the host, and state/ holds what it said and what the user has written. The views
// (shell/, chat/, composer/, trajectory/) watch that state, each until its AbortSignal fires.

/** @import {Host} from "./api/types.js" */
import { ApiError, call } from "./api/client.js";
import { applyPreferences } from "./shell/appearance.js";
import { signIn } from "./shell/sign-in.js";
import { workspace } from "./shell/workspace.js";
import { link, route } from "./state/route.js";
import { remember, setting } from "./state/settings.js";
import { limitUploads, uploading } from "./state/uploads.js";
import { button } from "./ui/controls.js";
import { element, fill } from "./ui/dom.js";
import { failureNotice } from "./ui/failures.js";
import { t } from "./words/language.js";

let running = new AbortController();

function askForToken() {
  running.abort();
  fill(document.body, signIn(start));
}

async function start() {
  running.abort();
  const { signal } = (running = new AbortController());
  const { token, session, view } = route();
  if (token) {
    remember("token", token);
    history.replaceState(null, "", link(session, view));
  }
  applyPreferences();
  if (!setting("token")) return askForToken();
  try {
    /** @type {Host} */
    const host = await call("GET", "/api/host");
    signal.throwIfAborted();
    limitUploads(host.upload_concurrency);
    fill(document.body, workspace(host, start, signal));
  } catch (error) {
    if (signal.aborted) return;
    fill(
      document.body,
      element(
        "div",
        { class: "gate" },
        failureNotice(ApiError.from(error)),
        button(t("retry"), start),
      ),
    );
  }
}

addEventListener("token-refused", () => running.signal.aborted || askForToken());
addEventListener("hashchange", () => route().token && start());
addEventListener("beforeunload", (event) => uploading() && event.preventDefault());
start();

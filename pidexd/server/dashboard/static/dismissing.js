// The button that dismisses a finding, or restores it.

import { call } from "./api.js";
import { h } from "./dom.js";
import { button } from "./parts.js";
import { ask } from "./question.js";
import { notify } from "./screen.js";
import { store } from "./store.js";

/** A `shared` dismissal is in the project's own file, which the page never writes. */
export function dismissControl({ fingerprint, title, state }, project, shared) {
  async function dismiss(reason) {
    const added = await call("POST", "/v1/dismissals", { fingerprint, reason, project });
    store.epoch++;
    let text = "Dismissed.";
    if (added.pull_request) {
      text = `Dismissed locally only. On the pull request, comment: /pidexd dismiss ${fingerprint} WHY`;
    }
    notify(text, { undo: restore });
  }
  async function restore() {
    await call("DELETE", `/v1/dismissals/${fingerprint}?${new URLSearchParams({ project })}`);
    store.epoch++;
    notify("It counts again from the next run.");
  }
  function askWhy() {
    return ask({
      title: "Dismiss this finding?",
      text: `“${title}” will not stop later runs in this repository. A finished run keeps its gate.`,
      field: "Reason",
      agree: "Dismiss",
      refuse: "Keep it",
      work: dismiss,
    });
  }
  if (state === "open") return button("Dismiss…", askWhy, { key: "dismiss" });
  if (state !== "dismissed") return null;
  if (shared) return h("span", "To restore it, take it out of ", h("code", ".pidexd.toml"));
  return button("Restore", restore, { key: "dismiss" });
}

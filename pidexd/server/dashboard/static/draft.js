// Unsaved edits to the lane config.
// They are kept apart from the config that they were made to, so a save keeps every field that
// the form does not show, and they can be carried over to a file that has changed meanwhile.

import { call } from "./api.js";
import { refreshStatus, store } from "./store.js";

const edits = new Map();
let base = null;

export const draft = {
  saving: false,
  error: null,
  // While a model is being chosen, the edit that will follow is already bound to its base.
  held: false,

  get dirty() {
    return edits.size > 0;
  },

  get conflicted() {
    return this.dirty && !this.saving && base.revision !== store.config.revision;
  },

  get config() {
    // With nothing to lose, the form follows the file.
    if (!this.dirty && !this.held) base = store.config;
    const config = structuredClone(base.config);
    for (const { path, value } of edits.values())
      at(config, path.slice(0, -1))[path.at(-1)] = value;
    return config;
  },

  set(path, value) {
    const unchanged = JSON.stringify(value) === JSON.stringify(at(base.config, path));
    unchanged ? edits.delete(path.join()) : edits.set(path.join(), { path, value });
    this.error = null;
  },

  discard() {
    edits.clear();
    this.error = null;
  },

  /** Put the edits on top of the file as it is now. */
  carryOver() {
    base = store.config;
    for (const { path, value } of [...edits.values()]) this.set(path, value);
  },

  /** Whether it was saved. */
  async save() {
    this.saving = true;
    const sent = [...edits.values()];
    const change = { config: this.config, revision: base.revision };
    const error = await call("PUT", "/v1/config", change).then(
      () => null,
      (error) => error,
    );
    await refreshStatus();
    this.saving = false;
    if (error) {
      this.error = error.code === "config-changed" ? null : error;
      return false;
    }
    // What was typed during the save is still to be saved.
    for (const edit of sent)
      if (edits.get(edit.path.join()) === edit) edits.delete(edit.path.join());
    this.carryOver();
    return true;
  },
};

function at(value, path) {
  return path.reduce((inner, key) => inner[key], value);
}

addEventListener("beforeunload", (event) => draft.dirty && event.preventDefault());

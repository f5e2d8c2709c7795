// Unsaved edits to the lane config.
// The config that they were made to is kept too, so that they can be carried over to a file that
// has changed meanwhile.

import { call } from "./api.js";
import { merge } from "./merge.js";
import { refreshStatus, store } from "./store.js";

let base = null;
let edited = null;

export const draft = {
  saving: false,
  error: null,
  // While a model is being chosen, the edit that will follow is already bound to its base.
  held: false,

  get dirty() {
    return edited !== null;
  },

  get conflicted() {
    return this.dirty && !this.saving && base.revision !== store.config.revision;
  },

  get config() {
    // With nothing to lose, the form follows the file.
    if (!this.dirty && !this.held) base = store.config;
    return edited ?? base.config;
  },

  set(path, value) {
    const config = structuredClone(edited ?? base.config);
    const parent = path.slice(0, -1).reduce((inner, key) => inner[key], config);
    parent[path.at(-1)] = value;
    keep(config);
    this.error = null;
  },

  discard() {
    edited = null;
    this.error = null;
  },

  /** Put the edits made since `origin` on top of the file as it is now. */
  carryOver(origin = base.config) {
    const mine = edited ?? origin;
    base = store.config;
    keep(merge(origin, mine, base.config));
  },

  /** Whether it was saved. */
  async save() {
    this.saving = true;
    const sent = this.config;
    try {
      await call("PUT", "/v1/config", { config: sent, revision: base.revision });
      await refreshStatus();
      // What was typed during the save is still to be saved.
      this.carryOver(sent);
      return true;
    } catch (error) {
      await refreshStatus();
      this.error = error.code === "config-changed" ? null : error;
      return false;
    } finally {
      this.saving = false;
    }
  },
};

function keep(config) {
  edited = JSON.stringify(config) === JSON.stringify(base.config) ? null : config;
}

addEventListener("beforeunload", (event) => draft.dirty && event.preventDefault());

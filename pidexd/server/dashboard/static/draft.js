// Unsaved edits to the lane config.
// The config that they were made to is kept too, so that they can be carried over to a file that
// has changed meanwhile.

import { call } from "./api.js";
import { clashes, merge } from "./merge.js";
import { refreshStatus, store } from "./store.js";

let base = null;
let edited = null;
// The file's changes that edits were kept over, until those are saved or discarded.
let overridden = [];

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

  /** The file's changes that saving these edits would undo. */
  get clashes() {
    if (!this.dirty) return [];
    if (!this.conflicted) return overridden;
    const theirs = store.config.config;
    return clashes(base.config, theirs, merge(base.config, edited, theirs));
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
    overridden = overridden.filter((clash) => path.some((key, n) => key !== clash.path[n]));
    this.error = null;
  },

  discard() {
    edited = null;
    overridden = [];
    this.error = null;
  },

  /** Put the edits made since `origin` on top of the file as it is now. */
  carryOver(origin = base.config) {
    const mine = edited ?? origin;
    base = store.config;
    const merged = merge(origin, mine, base.config);
    overridden = clashes(origin, base.config, merged);
    keep(merged);
  },

  /** Whether it was saved. */
  async save() {
    this.saving = true;
    this.error = null;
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

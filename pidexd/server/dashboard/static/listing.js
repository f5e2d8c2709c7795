// Which runs the list holds. The daemon does the filtering, since the page has only a few of them.

import { get } from "./api.js";
import { choice, choose } from "./place.js";
import { coalesced, keep, store } from "./store.js";

const PAGE_RUNS = 50;

export const listing = { ids: new Set(), more: false, filter: null };

let requested = null;

function currentFilter() {
  return { text: choice("filter").trim(), kind: choice("kind", "all") };
}

export function isFiltered() {
  const { text, kind } = currentFilter();
  return text !== "" || kind !== "all";
}

const load = coalesced(async () => {
  const filter = currentFilter();
  const wanted = Number(choice("runs")) || PAGE_RUNS;
  const ids = new Set();
  let cursor = "";
  while (cursor !== null && ids.size < wanted) {
    const page = await get("/v1/runs", { search: filter.text, kind: filter.kind, cursor });
    for (const run of page.runs) {
      if (isFiltered() || !run.replay_of) ids.add(run.run_id);
      // Events keep the known ones current, and this page may be older than the last event.
      if (!store.runs.has(run.run_id)) keep(run);
    }
    cursor = page.next_cursor;
  }
  Object.assign(listing, { ids, more: cursor !== null, filter: JSON.stringify(filter) });
});

/** Whether the list answers the current filter. Asking is what loads it. */
export function isLoaded() {
  const filter = JSON.stringify(currentFilter());
  // Without a filter, events alone keep the list current.
  const version = isFiltered() ? store.epoch : store.connections;
  const key = `${filter} ${choice("runs")} ${version}`;
  if (key !== requested && store.connection === "live") {
    requested = key;
    load();
  }
  return listing.filter === filter;
}

export function isListed(run) {
  if (listing.ids.has(run.run_id)) return true;
  if (isFiltered()) return false;
  // A bench's many reviews would bury the user's own, and its table leads to them.
  if (run.replay_of) return run.state !== "finished";
  const oldest = store.runs.get([...listing.ids].at(-1));
  return run.state !== "finished" || !listing.more || run.created_at >= oldest.created_at;
}

export function filterBy(choices) {
  choose({ ...choices, runs: "" });
}

export function showOlder(shown) {
  choose({ runs: Math.max(shown, listing.ids.size) + PAGE_RUNS });
}

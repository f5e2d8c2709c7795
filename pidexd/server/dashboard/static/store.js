// What the page knows of the daemon, kept up to date.

import { call, get, hangUp, readEvents } from "./api.js";
import { redraw } from "./screen.js";

const POLL_MS = 3000;
const RETRY_MS = 2000;
const BURST_MS = 100;

export const store = {
  connection: "connecting", // or live, offline, expired
  error: null,
  overview: null,
  status: null,
  config: null,
  runs: new Map(),
  runErrors: new Map(),
  connections: 0,
  // Counts reconnections and changes of what is stored, which outdate records and filters.
  epoch: 0,
};

let clockSkew = 0;

/** The daemon's time, which may be another machine's at the end of a tunnel. */
export function now() {
  return Date.now() + clockSkew;
}

export function keep(run) {
  // Answers can overtake one another, and a finished run never changes.
  if (store.runs.get(run.run_id)?.state !== "finished") {
    // The list holds runs as they were stored, and earlier versions stored fewer fields.
    store.runs.set(run.run_id, { follow_ups: [], unseen_findings: [], ...run });
  }
  store.runErrors.delete(run.run_id);
  redraw();
  return run;
}

/** Runs one at a time, and once more if it was asked for meanwhile. */
export function coalesced(work) {
  let running = null;
  let again = false;
  return () => {
    again = true;
    running ??= (async () => {
      while (again) {
        again = false;
        await work().catch((error) => (store.error = error));
        redraw();
      }
      running = null;
    })();
    return running;
  };
}

const staleRuns = new Set();
const refreshRuns = coalesced(async () => {
  for (const id of staleRuns) {
    staleRuns.delete(id);
    await get(`/v1/runs/${encodeURIComponent(id)}`).then(keep, (error) =>
      store.runErrors.set(id, error.message),
    );
    redraw();
  }
});

export function requestRun(id) {
  staleRuns.add(id);
  refreshRuns();
}

const askedFor = new Set();

/** The run with this id, if the page has it. Otherwise it is asked for, once. */
export function knownRun(id) {
  if (!store.runs.has(id) && !askedFor.has(id)) {
    askedFor.add(id);
    requestRun(id);
  }
  return store.runs.get(id);
}

export const refreshStatus = coalesced(async () => {
  const paths = ["/page/overview", "/v1/status", "/v1/config"];
  const before = store.overview;
  [store.overview, store.status, store.config] = await Promise.all(paths.map((path) => get(path)));
  if (before && before.revision !== store.overview.revision) store.epoch++;
  if (store.error?.code === "offline") catchUp();
  store.error = null;
  clockSkew = Date.parse(store.overview.now) - Date.now();
  store.overview.unfinished.filter((id) => !store.runs.has(id)).forEach(requestRun);
});

export async function cancelRun(id) {
  keep(await call("POST", `/v1/runs/${encodeURIComponent(id)}/cancel`));
}

export async function testLane(lane) {
  const run = await call("POST", "/v1/lanes/test", { lane });
  requestRun(run.run_id);
  return store.runs.get(run.run_id) ?? keep(run);
}

export async function clearLane(lane) {
  await call("POST", "/v1/lanes/clear", { lane });
  await refreshStatus();
}

let burst = null;

function onEvent(event) {
  staleRuns.add(event.run_id);
  if (event.type.startsWith("run.")) store.epoch++;
  burst ??= setTimeout(() => {
    burst = null;
    refreshRuns();
    refreshStatus();
  }, BURST_MS);
}

/** Ask again for whatever changed, or failed to load, while the daemon was out of reach. */
function catchUp() {
  store.connections++;
  store.epoch++;
  for (const run of store.runs.values()) if (run.state !== "finished") requestRun(run.run_id);
  for (const id of store.runErrors.keys()) requestRun(id);
}

function onOpen() {
  store.connection = "live";
  catchUp();
  refreshStatus();
}

export async function stayCurrent() {
  // Dismissals, warnings and config change without an event: by a command, or an editor.
  setInterval(() => store.connection === "live" && !document.hidden && refreshStatus(), POLL_MS);
  while (store.connection !== "expired") {
    // A browser allows six connections to a host, so a hidden tab gives its stream up.
    while (document.hidden) {
      await new Promise((shown) =>
        document.addEventListener("visibilitychange", shown, { once: true }),
      );
    }
    const stream = new AbortController();
    const { signal } = stream;
    document.addEventListener("visibilitychange", () => stream.abort(), { signal });
    const error = await readEvents({ signal, onOpen, onEvent }).catch((error) => error);
    if (signal.aborted) continue;
    stream.abort();
    hangUp();
    store.connection = error?.code === "token-required" ? "expired" : "offline";
    redraw();
    await new Promise((later) => setTimeout(later, RETRY_MS));
  }
}

/**
 * A value that is fetched when first read, and again whenever it is read with another key.
 * One that was lost to the network is tried again at the pace of the poll.
 */
export function fetched(load) {
  let slot = {};
  return (...key) => {
    const retry = slot.error?.code === "offline" && slot.overview !== store.overview;
    if (retry || slot.key !== JSON.stringify(key)) {
      const started = (slot = { key: JSON.stringify(key), overview: store.overview });
      load(...key)
        .then(
          (value) => (started.value = value),
          (error) => (started.error = error),
        )
        .then(redraw);
    }
    return slot;
  };
}

/**
 * A value that follows the daemon: it is fetched again at each poll, or only when `version` changes.
 * The last one stays until the next arrives, and is replaced only if that differs.
 */
export function followed(load) {
  let slot = {};
  async function refresh(started) {
    started.isLoading = true;
    try {
      const value = await load(started.key);
      if (JSON.stringify(value) !== JSON.stringify(started.value)) started.value = value;
      started.error = null;
    } catch (error) {
      started.error = error;
    }
    started.isLoading = false;
    redraw();
  }
  return (key, version = `${store.overview.now} ${store.epoch}`) => {
    if (slot.key !== key || !slot.overview) slot = { key };
    const retry = slot.error && slot.overview !== store.overview;
    if ((retry || slot.version !== version) && !slot.isLoading) {
      refresh(Object.assign(slot, { version, overview: store.overview }));
    }
    return slot;
  };
}

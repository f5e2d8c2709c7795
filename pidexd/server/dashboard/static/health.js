// One lane's health, and the buttons that test it and clear it. Lanes and Settings both show these.

import { h } from "./dom.js";
import { duration, modelName, splitLaneId } from "./format.js";
import { icon } from "./icons.js";
import { runOutcome, warningName } from "./outcomes.js";
import { button, callout, timeAgo } from "./parts.js";
import { link } from "./screen.js";
import { clearLane, now, store, testLane } from "./store.js";

// The run of each lane's last test from this page; null while it is being started.
const tests = new Map();

/** The daemon knows a lane by its id, whether or not a saved config lists it. */
export function healthOf(id) {
  return { lane_id: id, ...store.overview.health[id] };
}

/** A test's result is about the lane as it was set up then. */
export function forgetTest(id) {
  tests.delete(id);
}

export function configErrors(...advice) {
  const { ok, errors } = store.status;
  const { settings_error: settingsError, config_notes: notes } = store.overview;
  const list = (lines) =>
    h(
      "ul",
      lines.map((line) => h("li", line)),
    );
  return [
    settingsError &&
      callout("bad", "The settings have errors, so the last good ones hold", list([settingsError])),
    errors.length > 0 &&
      callout(
        "bad",
        ok ? "The lanes’ status cannot be read" : "The config has errors, so no lane will run",
        list(errors),
        !ok && advice,
      ),
    notes.length > 0 && callout("bad", "Some lanes will never run", list(notes)),
  ];
}

export function warningNote(health) {
  if (!health.warning_active) return null;
  const until = health.cooldown_until;
  return h(
    ".warning-note",
    { class: until ? "warn" : "bad" },
    h(
      "p",
      h("strong", warningName(health.warning_type)),
      health.last_failure_at && [" · ", timeAgo(health.last_failure_at)],
    ),
    h("p.message", String(health.last_message ?? "")),
    until &&
      h(
        "p",
        `Left out of runs for another ${duration(Date.parse(until) - now())}, unless it passes a test or is cleared.`,
      ),
  );
}

async function test(id) {
  tests.set(id, null);
  try {
    tests.set(id, (await testLane(id)).run_id);
  } catch (error) {
    tests.delete(id);
    throw error;
  }
}

export function laneActions({ lane_id: id, warning_active: warned, last_attempt_at: lastTried }) {
  const run = store.runs.get(tests.get(id));
  const busy = tests.has(id) && run?.state !== "finished";
  const outdated = run?.finished_at < lastTried;
  const outcome = run && !busy && !outdated && runOutcome(run);
  const name = modelName(splitLaneId(id));
  return h(
    ".actions",
    h(
      "span.test-result",
      { role: "status" },
      outcome &&
        h(
          "a",
          { class: outcome.tone, href: link("runs", run.run_id) },
          icon(outcome.icon),
          outcome.label,
        ),
    ),
    warned &&
      button("Clear warning", () => clearLane(id), {
        key: "clear",
        "aria-label": `Clear warning of ${name}`,
      }),
    button("Test", () => test(id), {
      key: "test",
      icon: "play",
      busy,
      "aria-label": `Test ${name}`,
      title: "Really calls the model, with a tiny prompt",
    }),
  );
}

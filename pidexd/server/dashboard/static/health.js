// One lane's health, and the buttons that test it and clear it. Lanes and Settings both show these.

import { h } from "./dom.js";
import { duration, modelName, splitLaneId } from "./format.js";
import { icon } from "./icons.js";
import { runOutcome, warningName } from "./outcomes.js";
import { button, timeAgo } from "./parts.js";
import { link } from "./screen.js";
import { clearLane, now, store, testLane } from "./store.js";

// The run of each lane's last test from this page; null while it is being started.
const tests = new Map();

/** Lanes outside the config, such as those of `review --lane`, are known by their warning alone. */
export function healthOf(id) {
  const configured = store.status.agents.flatMap((agent) => agent.provider_models);
  const lane = configured.find((model) => model.lane_id === id);
  if (lane) return lane;
  const warning = store.status.warnings.findLast((warning) => warning.lane === id);
  if (!warning) return { lane_id: id };
  const { type, message, last_seen } = warning;
  return {
    lane_id: id,
    warning_active: true,
    warning_type: type,
    last_message: message,
    last_failure_at: last_seen,
  };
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

export function laneActions({ lane_id: id, warning_active: warned }) {
  const run = store.runs.get(tests.get(id));
  const busy = tests.has(id) && run?.state !== "finished";
  const outcome = run && !busy && runOutcome(run);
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

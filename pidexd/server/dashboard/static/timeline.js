// When each lane of a run waited and worked, on one axis.

import { h } from "./dom.js";
import { allLanes, duration, laneName, modelName, splitLaneId, words } from "./format.js";
import { icon } from "./icons.js";
import { laneOutcome } from "./outcomes.js";
import { link } from "./screen.js";
import { now } from "./store.js";

const STEP_SECONDS = [0.02, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const MOST_STEPS = 5;

export function timeline(run) {
  const start = Date.parse(run.created_at);
  const end = run.finished_at ? Date.parse(run.finished_at) : now();
  const length = Math.max(end - start, 100);
  const seconds = STEP_SECONDS.find((step) => step * 1000 * MOST_STEPS >= length);
  const step = 1000 * (seconds ?? 3600 * Math.ceil(length / MOST_STEPS / 3_600_000));
  const steps = Math.ceil(length / step);
  const share = (time) => `${(100 * Math.max(0, time - start)) / (steps * step)}%`;
  const awaitsMerge = run.kind === "review" && !run.adjudicator && run.state !== "finished";

  function laneRow(lane) {
    const outcome = laneOutcome(lane);
    const began = lane.started_at && lane.status !== "queued" ? Date.parse(lane.started_at) : null;
    const ended = lane.finished_at ? Date.parse(lane.finished_at) : end;
    const explained = lane.status === "success" || lane.fence.violations.length > 0;
    const waited = lane.role !== "merge" && lane.status !== "skipped";
    return h(
      "li",
      { key: lane.key, class: outcome.tone },
      h(
        ".who",
        h(
          "a",
          { href: link("runs", run.run_id, "logs", lane.key), title: lane.lane_id },
          laneName(lane),
        ),
        h("small", about(lane)),
      ),
      h(
        ".track",
        { vars: { from: share(began ?? ended), to: share(ended) } },
        waited && h("i.wait"),
        began && h("i.bar", { class: lane.status === "running" && "moving" }),
      ),
      h("span.took", began && duration(lane.duration_ms ?? ended - began)),
      h("span.verdict", icon(outcome.icon), outcome.label),
      !explained && lane.message && h("p.message", lane.message),
      lane.fence.denied_hosts?.length > 0 &&
        h("p.message", `It was refused these hosts: ${lane.fence.denied_hosts.join(", ")}`),
    );
  }

  return h(
    "section.card.timeline",
    { vars: { steps } },
    h(
      "header",
      h("h2", "Timeline"),
      h(
        ".axis",
        { "aria-hidden": true },
        Array.from({ length: steps + 1 }, (_, n) => h("span", h("span", duration(n * step)))),
      ),
    ),
    h(
      "ol",
      run.primary && primaryRow(run),
      allLanes(run).map(laneRow),
      awaitsMerge &&
        plainRow("Adjudicator", "merges the findings", {
          tone: "quiet",
          icon: "clock",
          label: "After the lanes",
        }),
    ),
  );
}

function about(lane) {
  if (lane.fallback_for) return `${lane.provider} · in place of ${modelName(splitLaneId(lane.fallback_for))}`;
  if (lane.role === "secondary") return `${lane.provider} · ${lane.effort} effort`;
  if (lane.role === "task") return `${lane.task?.category ?? "task"} · ${modelName(lane)}`;
  return lane.provider === "pidexd" ? "built-in policy" : modelName(lane);
}

function primaryRow({ primary, state }) {
  const awaited = {
    tone: "quiet",
    icon: "clock",
    label: state === "finished" ? "Not handed in" : "Awaited",
  };
  const outcome = primary.verdict
    ? laneOutcome({ status: "success", verdict: primary.verdict })
    : { tone: "quiet", icon: "dash", label: words(primary.state) };
  return plainRow(
    "Primary review",
    "run by the pipeline",
    primary.state === "awaited" ? awaited : outcome,
  );
}

function plainRow(name, note, outcome) {
  return h(
    "li",
    { key: name, class: `${outcome.tone} untimed` },
    h(".who", h("span", name), h("small", note)),
    h(".track"),
    h("span.took"),
    h("span.verdict", icon(outcome.icon), outcome.label),
  );
}

// When each lane of a run waited and worked, on one axis, and what its fence isolated.

import { h } from "./dom.js";
import {
  count,
  duration,
  followUpOf,
  isBuiltIn,
  isForPidex,
  laneName,
  modelName,
  reviewerName,
  words,
} from "./format.js";
import { icon } from "./icons.js";
import { laneOutcome } from "./outcomes.js";
import { link } from "./screen.js";
import { now } from "./store.js";

const STEP_SECONDS = [0.02, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const MOST_STEPS = 5;
const LIST = new Intl.ListFormat("en-GB");

export function timeline(run) {
  const axis = axisOf(run);
  const { adjudicator } = run;
  // Outside PIDEX the built-in merge is no reviewer, and the gate says what it decided.
  const showsMerge = adjudicator && (isForPidex(run) || !isBuiltIn(adjudicator));
  const awaitsMerge = isForPidex(run) && !adjudicator && run.kind === "review" && !run.gate;
  const lanes = showsMerge ? [...run.lanes, adjudicator] : run.lanes;
  const ticks = Array.from({ length: axis.steps + 1 }, (_, n) => duration(n * axis.step));
  return h(
    "section.card.timeline",
    { vars: { steps: axis.steps } },
    h(
      "header",
      h("h2", "Timeline"),
      h(
        ".axis",
        { "aria-hidden": true },
        ticks.map((tick) => h("span", h("span", tick))),
      ),
    ),
    h(
      "ol",
      run.primary && primaryRow(run),
      lanes.map((lane) => laneRow(run, lane, axis)),
      awaitsMerge &&
        plainRow("Adjudicator", "merges the findings", {
          tone: "quiet",
          icon: "clock",
          label: "After the lanes",
        }),
    ),
    isolation(lanes),
  );
}

function axisOf(run) {
  const start = Date.parse(run.created_at);
  const end = run.finished_at ? Date.parse(run.finished_at) : now();
  const length = Math.max(end - start, 100);
  const seconds = STEP_SECONDS.find((step) => step * 1000 * MOST_STEPS >= length);
  const step = 1000 * (seconds ?? 3600 * Math.ceil(length / MOST_STEPS / 3_600_000));
  const steps = Math.ceil(length / step);
  const share = (time) => `${(100 * Math.max(0, time - start)) / (steps * step)}%`;
  return { end, step, steps, share };
}

function timesOf(call, axis) {
  const began = call.started_at && call.status !== "queued" ? Date.parse(call.started_at) : null;
  const ended = call.finished_at ? Date.parse(call.finished_at) : axis.end;
  const took = began ? (call.duration_ms ?? ended - began) : 0;
  return { began, took, vars: { from: axis.share(began ?? ended), to: axis.share(ended) } };
}

/** A lane's follow-up is a second bar in its row, and its last word is the row's verdict. */
function laneRow(run, lane, axis) {
  const followUp = followUpOf(run, lane);
  const calls = followUp ? [lane, followUp] : [lane];
  const outcome = laneOutcome(followUp && speaksLast(followUp) ? followUp : lane);
  const first = timesOf(lane, axis);
  const waited = !["merge", "fix"].includes(lane.role) && lane.status !== "skipped";
  const took = calls.reduce((sum, call) => sum + timesOf(call, axis).took, 0);
  function bar(call) {
    const { began, vars } = timesOf(call, axis);
    const marks = [call.status === "running" && "moving", call === followUp && "again"];
    return began && h("i.bar", { class: marks.filter(Boolean).join(" "), vars });
  }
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
    h(".track", waited && h("i.wait", { vars: first.vars }), calls.map(bar)),
    h("span.took", first.began && duration(took)),
    h("span.verdict", icon(outcome.icon), outcome.label),
    troubles(lane),
    remarks(run, lane, followUp),
    followUp && troubles(followUp),
  );
}

/** If a follow-up gives no review, the first answer stands. A broken fence always counts. */
function speaksLast(followUp) {
  if (followUp.status === "success") return !followUp.no_review;
  return ["queued", "running"].includes(followUp.status) || followUp.fence.violations.length > 0;
}

function troubles({ status, message, no_review: noReview, fence }) {
  const isExplained = status === "success" || fence.violations.length > 0;
  const refused = fence.denied_hosts ?? [];
  return [
    isExplained ? noReview : message,
    refused.length > 0 && `It was refused these hosts: ${refused.join(", ")}`,
  ].map((text) => text && h("p.message", text));
}

function remarks(run, lane, followUp) {
  const strayed = lane.form === "other" && lane.status === "success" && !lane.no_review;
  if (!followUp && !strayed && !lane.no_review) return null;
  const answer = (label, call) =>
    h("a", { href: link("runs", run.run_id, "artifacts", `${call.key}.md`) }, label);
  const topic = followUp?.asked.length ? `, about ${count(followUp.asked.length, "finding")}` : "";
  return h(
    "p.remark",
    followUp && h("span", icon("refresh"), `Asked once more${topic}.`),
    followUp && !speaksLast(followUp) && h("span", "Its first answer stands."),
    strayed && h("span", "Its answer is not in the asked form."),
    lane.artifact && answer(followUp ? "First answer" : "Read its answer", lane),
    followUp?.artifact && answer("Follow-up", followUp),
  );
}

/** Group the lanes that have run by what they were kept from, beyond changing files. */
function isolation(lanes) {
  const fenced = lanes.filter((lane) => lane.fence.backend && !isBuiltIn(lane));
  const groups = Map.groupBy(fenced, (lane) => LIST.format(lane.fence.isolated ?? []));
  if (!groups.size) return null;
  function group([held, members]) {
    const names = groups.size > 1 && `: ${members.map(laneName).join(", ")}`;
    if (!held) return h("span", icon("unlock"), "Not isolated", names);
    return h("span", icon("lock"), `Isolated ${held}`, names);
  }
  return h("footer.remark", { "aria-label": "Isolation" }, [...groups].map(group));
}

function about(lane) {
  if (lane.fallback_for) return `${lane.provider} · in place of ${reviewerName(lane.fallback_for)}`;
  if (lane.role === "secondary") return `${lane.provider} · ${lane.effort} effort`;
  if (lane.role === "task") return `${lane.task?.category ?? "task"} · ${modelName(lane)}`;
  return isBuiltIn(lane) ? "built-in policy" : modelName(lane);
}

function primaryRow({ primary, state }) {
  let outcome = { tone: "quiet", icon: "dash", label: words(primary.state) };
  if (primary.state === "awaited") {
    const label = state === "finished" ? "Not handed in" : "Awaited";
    outcome = { tone: "quiet", icon: "clock", label };
  } else if (primary.verdict) {
    outcome = laneOutcome({ status: "success", verdict: primary.verdict });
  }
  return plainRow("Primary review", "run by the pipeline", outcome);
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

// The ways to mend what stops a review: its proven patches, or a fix by a lane.

import { call } from "./api.js";
import { h } from "./dom.js";
import { count, gaveReview, reviewerName } from "./format.js";
import { runOutcome } from "./outcomes.js";
import { button, command, pill, timeAgo } from "./parts.js";
import { ask } from "./question.js";
import { link } from "./screen.js";
import { keep, store } from "./store.js";

/** `stopping` are the findings that stopped the run, and are still open. */
export function mendingCard(run, stopping) {
  const fixes = [...store.runs.values()].filter((other) => other.fixing?.run_id === run.run_id);
  const isNeeded = stopping.length > 0 && run.gate === "needs-correction";
  const patched = stopping.filter(({ fingerprint }) => run.fix?.findings.includes(fingerprint));
  const isOffered = isNeeded && canBeFixed(run) && !run.replay_of;
  const hasPatches = isNeeded && patched.length > 0 && !run.replay_of;
  if (!isOffered && !hasPatches && !fixes.length) return null;
  const isBusy = fixes.some((fix) => fix.state !== "finished");
  return h(
    "section.card.mending",
    { "aria-label": "Mending" },
    isOffered &&
      h(
        "div",
        h("p", "A lane can mend what stops this run, in a private copy."),
        button("Fix…", () => askForFix(run, stopping), { icon: "wrench", busy: isBusy }),
      ),
    hasPatches &&
      h(
        "div",
        h("p", `Proven patches mend ${count(patched.length, "finding")}, with no model call.`),
        command(`pidexd fix ${run.run_id} --apply`),
      ),
    fixes.toSorted((a, b) => (a.created_at < b.created_at ? 1 : -1)).map(fixRow),
  );
}

function canBeFixed({ subject, fence, project_mode: mode }) {
  const isCode = ["diff", "workspace"].includes(subject?.kind);
  const hasPrivateView = (fence ?? "overlay") === "overlay";
  return isCode && hasPrivateView && Boolean(subject.tree) && mode !== "project-pipeline";
}

function fixRow(fix) {
  return h(
    "div",
    { key: fix.run_id },
    h(
      "p",
      h("a", { href: link("runs", fix.run_id) }, `A fix by ${fix.fixing.lane}`),
      " · ",
      timeAgo(fix.created_at),
    ),
    pill(runOutcome(fix)),
  );
}

function askForFix(run, stopping) {
  const configured = store.status.agents.flatMap((agent) => agent.provider_models);
  const lanes = [...run.lanes.filter(gaveReview), ...configured, ...run.lanes].filter(
    (lane) => lane.provider !== "pidexd",
  );
  // A lane that names no model may be a linter, which cannot mend anything.
  const namesNoModel = (lane) => Number(!lane.model || lane.model === "default");
  lanes.sort((a, b) => namesNoModel(a) - namesNoModel(b));
  // If an answer is lost on the way, a second press must not pay for a second fix.
  const attempt = crypto.randomUUID();
  async function start(lane) {
    const request = { run_id: run.run_id, lane, idempotency_key: `${attempt} ${lane}` };
    location.hash = link("runs", keep(await call("POST", "/v1/fixes", request)).run_id);
  }
  return ask({
    title: `Fix ${count(stopping.length, "finding")}?`,
    text:
      "The lane gets up to three tries, and the run’s lanes review each one that passes its " +
      "proofs and tests. These are real model calls. You get a patch, and no file of yours changes.",
    field: "Lane",
    options: [...new Set(lanes.map((lane) => reviewerName(lane.lane_id)))],
    agree: "Start the fix",
    refuse: "Not now",
    work: start,
  });
}

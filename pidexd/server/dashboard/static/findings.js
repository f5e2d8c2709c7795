// A run's findings and its lanes' notes, or what is known when its reviews were never merged.

import { get } from "./api.js";
import { withCode } from "./code.js";
import { h } from "./dom.js";
import { findingCard } from "./finding.js";
import { count, gaveReview, modelName, projectKey, reviewerName } from "./format.js";
import { icon } from "./icons.js";
import { mendingCard } from "./mending.js";
import { SEVERITIES, stands } from "./outcomes.js";
import { callout, empty, folded, loading } from "./parts.js";
import { link } from "./screen.js";
import { followed } from "./store.js";

const DISMISS_BY_COMMENT =
  "To dismiss one, comment `/pidexd dismiss FINGERPRINT REASON` on the pull request.";

const about = (id, topic) => get(`/page/runs/${encodeURIComponent(id)}/${topic}`);
const contextOf = followed((id) => about(id, "findings"));
const fatesOf = followed((id) => about(id, "fates"));

// A run and what is known of it are replaced whole when they change, so they are described once.
let described = { inputs: [] };
let revealed = null;

/** The finding with the fingerprint `wanted` is brought into view. */
export function findingsPanel(run, wanted) {
  const ended = run.lanes.filter((lane) => lane.finished_at).length;
  const context = contextOf(run.run_id, `${run.state} ${ended} ${run.findings.length}`);
  const fates = fatesOf(run.run_id);
  const error = context.error ?? fates.error;
  if (!(context.value && fates.value) && !error) return loading();
  const inputs = [run, context.value, fates.value, wanted];
  if (inputs.some((input, n) => input !== described.inputs[n])) {
    described = { inputs, nodes: describe(...inputs) };
  }
  function stillStops(finding) {
    const fate = fates.value?.[finding.fingerprint];
    return (fate ? asItIsNow(finding, fate) : finding).blocking;
  }
  return [
    error && callout("bad", "The code and the dismissals cannot be read", h("p", error.message)),
    mendingCard(run, run.findings.filter(stillStops)),
    described.nodes,
  ];
}

function describe(run, context, fates, wanted) {
  const { excerpts = {}, unmerged = [], unread = [] } = context ?? {};
  function card(finding) {
    const fate = fates?.[finding.fingerprint];
    const now = fate ? asItIsNow(finding, fate) : finding;
    return findingCard(now, {
      excerpt: excerpts[finding.fingerprint],
      project: fate && projectKey(run),
      shared: fate?.shared,
      since: sinceThen(finding, now),
      after: finding.fingerprint === wanted ? reveal : null,
    });
  }
  function group(key, findings, title) {
    const label = `${count(findings.length, "finding")} ${title}`;
    return findings.length > 0 && folded(key, label, findings.map(card));
  }
  const findings = byWeight(run.findings);
  const standing = findings.filter(stands);
  const cleared = findings.filter((finding) => finding.state !== "open");
  const elsewhere = findings.filter((finding) => finding.state === "open" && finding.elsewhere);
  const uncheckedCard = (finding) => findingCard(finding, { unchecked: true });
  return [
    unread.length > 0 && !standing.length && unreadReviews(run, unread),
    standing.map(card),
    run.pull_request && standing.length > 0 && h("p.since", withCode(DISMISS_BY_COMMENT)),
    unmerged.length > 0 &&
      callout("warn", "As the lanes reported them: these were neither checked nor merged"),
    byWeight(unmerged).map(uncheckedCard),
    !standing.length && !unmerged.length && nothingStands(run, context),
    group("fixed", run.gone_findings, "fixed since an earlier round"),
    group("cleared", cleared, "cleared"),
    group("elsewhere", elsewhere, "still open in files that this change does not touch"),
    group("unseen", run.unseen_findings, "still open in the working tree, but not in this change"),
    laneNotes(run),
  ];
}

function byWeight(findings) {
  const rank = (finding) => SEVERITIES.indexOf(finding.severity);
  const stops = (finding) => Number(Boolean(finding.blocking));
  return findings.toSorted((a, b) => stops(b) - stops(a) || rank(a) - rank(b));
}

/** Give a finding the state that it has today: by a later round, a dismissal, or its undoing. */
function asItIsNow(finding, { closed, dismissed }) {
  if (!["open", "dismissed"].includes(finding.state)) return finding;
  if (closed) return { ...finding, ...closed, blocking: false };
  if (dismissed === null) return { ...finding, state: "open" };
  const cleared = { state: "dismissed", cleared_by: "a person", cleared_because: dismissed };
  return { ...finding, ...cleared, blocking: false };
}

/** Say what a finding was in its run, if that is no longer so. */
function sinceThen(then, now) {
  if (then.state === now.state) return null;
  const was = then.blocking ? "It stopped this run" : `It was ${then.state} in this run`;
  if (!now.run_id) {
    const change = now.state === "open" ? "restored" : now.state;
    return h("p.since", `${was}, and has been ${change} since.`);
  }
  const href = link("runs", now.run_id, "findings", now.fingerprint);
  return h("p.since", `${was}, and was ${now.state} in `, h("a", { href }, "a later round"), ".");
}

function reveal(card) {
  if (revealed === card) return;
  revealed = card;
  card.closest("details")?.setAttribute("open", "");
  // The pane gets its stored offset at the end of this draw.
  requestAnimationFrame(() => card.scrollIntoView({ block: "nearest" }));
}

function laneNotes(run) {
  const lanes = run.lanes.filter((lane) => lane.notes);
  const entry = (lane) => [h("h3", modelName(lane)), h("p", withCode(lane.notes))];
  return (
    lanes.length > 0 &&
    h(
      "section.card.lane-notes",
      { "aria-label": "Notes" },
      h("h2", icon("file"), "Notes", h("small", "What the lanes add. It has no part in the gate.")),
      lanes.map(entry),
    )
  );
}

function unreadReviews(run, keys) {
  const lanes = run.lanes.filter((lane) => keys.includes(lane.key));
  function toArtifact(lane) {
    const href = link("runs", run.run_id, "artifacts", `${lane.key}.md`);
    return h("li", h("a", { href }, reviewerName(lane.lane_id)));
  }
  const title = `${count(lanes.length, "answer")} could not be read for findings`;
  return callout("warn", title, h("ul", lanes.map(toArtifact)));
}

function nothingStands(run, context) {
  if (run.state !== "finished") {
    return empty("clock", "No findings yet", h("p", "They appear as the lanes finish."));
  }
  if (run.skipped) return empty("skip", "Not reviewed", h("p", "No lane was asked."));
  if (run.gate !== "cancelled" && !run.lanes.some(gaveReview)) {
    return empty("dash", "No lane gave a review", h("p", "That is no approval."));
  }
  if (!run.merge_artifact || run.gate === "cancelled") {
    const why = "That is no approval: the run ended before its review was complete.";
    return empty("dash", "Nothing was merged", h("p", why));
  }
  if (!context || context.unread.length || !run.reviewed) {
    return empty("dash", "Nothing is known", h("p", "That is no approval. Read the artifacts."));
  }
  const silent = run.lanes.filter((lane) => !gaveReview(lane)).length;
  const caveat = silent > 0 && h("p", `But ${count(silent, "lane")} gave no review.`);
  if (run.findings.length || run.gone_findings.length || run.unseen_findings.length) {
    return empty("check", "No open findings in this change", caveat);
  }
  if (caveat) return empty("check", "No findings from the lanes that answered", caveat);
  return empty("check", "No findings", h("p", "No lane reported one."));
}

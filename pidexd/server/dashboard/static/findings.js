// A run's findings, or what is known of them when its reviews were never merged.

import { get } from "./api.js";
import { h } from "./dom.js";
import { findingCard } from "./finding.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { SEVERITIES, stands } from "./outcomes.js";
import { callout, empty, loading } from "./parts.js";
import { link } from "./screen.js";
import { fetched, store } from "./store.js";

const contextOf = fetched((id) => get(`/page/runs/${encodeURIComponent(id)}/findings`));

// A run and its context are replaced whole when they change, so they are described only once.
let described = {};

export function findingsPanel(run) {
  const ended = run.lanes.filter((lane) => lane.finished_at).length;
  const { value, error } = contextOf(run.run_id, run.state, ended, store.epoch);
  // The last context stays up while the next is fetched.
  const context = value ?? (described.run?.run_id === run.run_id ? described.context : null);
  if (!context && !error) return loading();
  if (described.run !== run || described.context !== context) {
    described = { run, context, nodes: describe(run, context) };
  }
  return [
    error && callout("bad", "The code and the dismissals cannot be read", h("p", error.message)),
    described.nodes,
  ];
}

function describe(run, context) {
  const { excerpts = {}, dismissals = {}, dismissible = [], unmerged = [] } = context ?? {};
  const rank = (finding) => SEVERITIES.indexOf(finding.severity);
  const bySeverity = (findings) => findings.toSorted((a, b) => rank(a) - rank(b));
  const plainCard = (finding) => findingCard(finding, run);
  const card = (finding) =>
    findingCard(finding, run, {
      excerpt: excerpts[finding.fingerprint],
      dismissed: dismissals[finding.fingerprint],
      dismissible: dismissible.includes(finding.fingerprint),
    });
  const findings = bySeverity(run.findings);
  const setAside = findings.filter((finding) => !stands(finding));
  const gone = run.gone_findings;
  return [
    context?.unread.length > 0 && unreadReviews(run, context.unread),
    findings.filter(stands).map(card),
    unmerged.length > 0 &&
      callout("warn", "As the lanes reported them: these were neither checked nor merged"),
    bySeverity(unmerged).map(plainCard),
    !findings.length && !unmerged.length && noFindings(run, context),
    folded("aside", `${count(setAside.length, "finding")} set aside`, setAside.map(card)),
    folded(
      "gone",
      `${count(gone.length, "finding")} gone since the last round`,
      gone.map(plainCard),
    ),
  ];
}

function unreadReviews(run, keys) {
  const lanes = run.lanes.filter((lane) => keys.includes(lane.key));
  const toArtifact = (lane) =>
    h(
      "li",
      h("a", { href: link("runs", run.run_id, "artifacts", `${lane.key}.md`) }, lane.lane_id),
    );
  const title = `${count(lanes.length, "review")} could not be read for findings`;
  return callout("warn", title, h("ul", lanes.map(toArtifact)));
}

function noFindings(run, context) {
  if (run.state !== "finished") {
    return empty("clock", "No findings yet", h("p", "They appear as the lanes finish."));
  }
  if (!run.merge_artifact || run.gate === "cancelled") {
    const why = "That is no approval: the run ended before its review was complete.";
    return empty("dash", "Nothing was merged", h("p", why));
  }
  if (!context || context.unread.length || !run.reviewed) {
    return empty("dash", "Nothing is known", h("p", "That is no approval. Read the artifacts."));
  }
  const failed = run.lanes.filter((lane) => lane.status !== "success").length;
  if (failed) {
    const why = `The lanes that answered reported none, but ${count(failed, "lane")} gave no review.`;
    return empty("check", "No findings from the rest", h("p", why));
  }
  return empty("check", "No findings", h("p", "No lane reported one."));
}

function folded(key, title, cards) {
  if (!cards.length) return null;
  return h("details.folded", { key }, h("summary", icon("down"), title), cards);
}

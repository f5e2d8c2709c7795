// The Findings view: every finding that is open, whichever run reported it, by project and branch.

import { get } from "./api.js";
import { withCode } from "./code.js";
import { h } from "./dom.js";
import { findingCard, placeOf, severityMark, statePill } from "./finding.js";
import { count, folderName, reviewerName } from "./format.js";
import { icon } from "./icons.js";
import { button, callout, empty, loading, searchBox, segments, timeAgo } from "./parts.js";
import { choice, choose } from "./place.js";
import { proofPill } from "./proof.js";
import { action, link } from "./screen.js";
import { followed } from "./store.js";

const PAGE_FINDINGS = 100;

const findingsIn = followed(async (scope) => {
  const [{ findings }, { dismissals }] = await Promise.all([
    get("/v1/findings", { all: scope === "all" }),
    get("/v1/dismissals"),
  ]);
  // A dismissal that is not the user's own comes from the project's file.
  const own = new Set(dismissals.map((dismissal) => dismissal.fingerprint));
  return findings.map((finding) => ({ ...finding, shared: !own.has(finding.fingerprint) }));
});

export function backlogView() {
  const scope = choice("scope", "open");
  const { value: findings, error } = findingsIn(scope);
  return h(
    ".page",
    h(
      "header.page-heading",
      h(
        "div",
        h("h1", "Findings"),
        h("p", "A finding stays open until it is fixed, withdrawn, overruled or dismissed."),
      ),
      h(
        ".actions",
        searchBox("Filter findings", choice("about"), (about) => choose({ about, findings: "" })),
        segments("States", { open: "Open", all: "All" }, scope, (to) => choose({ scope: to })),
      ),
    ),
    error && callout("bad", "The findings cannot be read", h("p", error.message)),
    findings ? listing(findings, scope) : !error && loading(),
  );
}

function listing(findings, scope) {
  const matching = findings.filter(matches);
  if (!findings.length) {
    const title = scope === "all" ? "No findings yet" : "No finding is open";
    return empty("check", title, h("p", "What a review finds is listed here until it is cleared."));
  }
  if (!matching.length) return empty("search", "None matches");
  const most = Number(choice("findings")) || PAGE_FINDINGS;
  const groups = Map.groupBy(matching.slice(0, most), seriesOf);
  const left = matching.length - most;
  const showMore = () => choose({ findings: most + PAGE_FINDINGS });
  return [[...groups].map(group), left > 0 && button(`Show more of the other ${left}`, showMore)];
}

function matches(finding) {
  const text = [
    ...[finding.title, placeOf(finding), finding.severity, finding.state, finding.fingerprint],
    ...[finding.project, finding.branch, finding.pipeline_id, ...finding.sources.map(reviewerName)],
    finding.proof_status === "proven" ? "proven" : "",
  ].join(" ");
  const wanted = choice("about").toLowerCase().split(/\s+/);
  return wanted.every((word) => text.toLowerCase().includes(word));
}

function seriesOf({ project, branch, pipeline_id: pipeline }) {
  return JSON.stringify([project, branch, pipeline]);
}

function group([key, findings]) {
  const [{ project, branch, pipeline_id: pipeline }] = findings;
  let series = "on no branch";
  if (branch) series = ["on ", h("code", branch)];
  if (pipeline) series = ["in the pipeline ", h("code", pipeline)];
  return h(
    "section.backlog",
    { key },
    h(
      "h2",
      h("strong", { title: project }, folderName(project)),
      h("span", series),
      h("span", count(findings.length, "finding")),
    ),
    h("ul.card", findings.map(row)),
  );
}

/** A finding unfolds in place, since an open one outlives its run. */
function row(finding) {
  const key = `${finding.run_id}.${finding.fingerprint}`;
  const isUnfolded = choice("finding") === key;
  const toggle = action(() => choose({ finding: isUnfolded ? "" : key }));
  return h(
    "li",
    { key },
    h(
      "button.backlog-row",
      { type: "button", "aria-expanded": isUnfolded, onclick: toggle },
      icon("down"),
      severityMark(finding),
      h("span.title", withCode(finding.title), h("span.path", placeOf(finding))),
      h("span.marks", proofPill(finding), statePill(finding), timeAgo(finding.updated_at)),
    ),
    isUnfolded && details(finding),
  );
}

function details(finding) {
  return findingCard(finding, {
    project: finding.project,
    shared: finding.shared,
    runLink: link("runs", finding.run_id, "findings", finding.fingerprint),
  });
}

// One finding: what became of it, its code, what each reviewer said, and its proof.

import { codeBlock, diffBlock, withCode } from "./code.js";
import { dismissControl } from "./dismissing.js";
import { h } from "./dom.js";
import { count, reviewerName } from "./format.js";
import { icon } from "./icons.js";
import { facts, folded, pill } from "./parts.js";
import { proofPill, proofSection } from "./proof.js";

const STATES = {
  open: { tone: "quiet", label: "Open" },
  fixed: { tone: "good", icon: "check", label: "Fixed" },
  withdrawn: { tone: "quiet", icon: "back", label: "Withdrawn" },
  overruled: { tone: "quiet", icon: "skip", label: "Overruled" },
  dismissed: { tone: "quiet", icon: "cross", label: "Dismissed" },
};
const STOPPING = { tone: "bad", icon: "stop", label: "Stops the run" };
const EVIDENCE = {
  verified: { tone: "good", icon: "check", label: "Quote verified" },
  moved: { tone: "good", icon: "check", label: "Quote found at other lines" },
  "not-found": { tone: "warn", icon: "alert", label: "Quote is not in the file" },
  "no-such-file": { tone: "warn", icon: "alert", label: "No such file" },
  unquoted: { tone: "quiet", icon: "dash", label: "No quote was checked" },
};
const EARLIER_QUOTE = { tone: "quiet", icon: "clock", label: "As it was quoted earlier" };
const ROUNDS = {
  open: "Still open from an earlier round",
  unconfirmed: "From an earlier round, and nobody has cleared it",
};

/**
 * Describe a finding as a card.
 *
 * `excerpt` holds its file's own lines, if the subject is still kept. With `project`, it can be
 * dismissed there, or restored unless its dismissal is `shared`. `since` tells what has become of
 * it after its run. One that is `unchecked` comes straight from a lane, and has no state.
 * A card with a `runLink` stands in the list of all findings, under a row that is its heading.
 */
export function findingCard(finding, options = {}) {
  const { excerpt, project, shared, since, unchecked, runLink, after } = options;
  return h(
    "article.card.finding",
    { key: finding.fingerprint || null, after },
    !runLink &&
      h(
        "header",
        severityMark(finding),
        h("h2", withCode(finding.title)),
        proofPill(finding),
        !unchecked && statePill(finding),
      ),
    !unchecked && finding.state !== "open" && clearance(finding),
    since,
    findingBody(finding, excerpt),
    h(
      "footer",
      h("span", origins(finding).join(" · ")),
      h("span.mono", { title: "Its fingerprint, for `pidexd dismiss`" }, finding.fingerprint),
      runLink && h("a", { href: runLink }, "Show it in its last run"),
      project && dismissControl(finding, project, shared),
    ),
  );
}

export function severityMark({ severity }) {
  return h("span.severity", { class: severity }, severity);
}

export function statePill(finding) {
  if (finding.blocking) return pill(STOPPING);
  return pill(STATES[finding.state]);
}

export function placeOf({ file, line, end_line: end }) {
  if (!file || !line) return file;
  return end > line ? `${file}:${line}–${end}` : `${file}:${line}`;
}

/** Say who cleared a finding, and why. */
function clearance({ state, cleared_by: by, cleared_because: because }) {
  const who = by?.split(", ").map(reviewerName).join(", ");
  let said = STATES[state].label;
  // A lane, a proof or the change only tells that it is fixed. Somebody else did the fixing.
  if (state === "fixed" && who && !["the change", "its proof"].includes(who)) {
    said += `, according to ${who}`;
  } else if (state !== "fixed" && who) {
    said += ` by ${who}`;
  }
  const reason = because && [": ", withCode(because)];
  return h("p.fate", { class: STATES[state].tone }, h("strong", said), reason);
}

function findingBody(finding, excerpt) {
  const isMerged = finding.reports?.length > 1;
  const isPatchShown = finding.proof?.patch === finding.patch;
  return [
    code(finding, excerpt),
    facts("reasons", {
      ...(isMerged ? {} : advice(finding)),
      Quote: finding.evidence_note && `Not checked, since ${finding.evidence_note}.`,
      Adjudicator: finding.ruling !== finding.cleared_because && finding.ruling,
    }),
    isMerged && reports(finding),
    finding.proof && proofSection(finding),
    finding.patch &&
      !isPatchShown &&
      folded("patch", "The lane’s patch, which nobody has tried", [
        h("figure", diffBlock(finding.patch)),
      ]),
  ];
}

function advice({ risk, fix }) {
  return { Risk: risk && withCode(risk), Fix: fix && withCode(fix) };
}

function origins(finding) {
  return [
    `Found by ${finding.sources.map(reviewerName).join(", ")}`,
    finding.state === "open" && ROUNDS[finding.round],
    finding.classification === "contradicted" && "Contradicted by another reviewer",
    finding.in_change === false && "Outside the change",
  ].filter(Boolean);
}

function code(finding, excerpt) {
  const { evidence, line, end_line: end } = finding;
  if (!finding.file && !evidence) return null;
  let status = EVIDENCE[finding.evidence_status];
  const isCarried = finding.state === "fixed" || finding.round === "unconfirmed";
  if (status.tone === "good" && isCarried && !excerpt) status = EARLIER_QUOTE;
  const squeezed = (text) => text.replace(/\s+/g, "");
  // A quote may skip lines, so only the file's own lines get numbers.
  const quoteAdds = evidence && !(excerpt && squeezed(excerpt.text).includes(squeezed(evidence)));
  return h(
    "figure",
    { class: excerpt?.removed && "before" },
    h(
      "figcaption",
      h("span.path", placeOf(finding) ?? "No file named"),
      excerpt?.removed && h("span.side", "Before the change, which removed this"),
      h("span.evidence", { class: status.tone }, icon(status.icon), status.label),
    ),
    excerpt &&
      codeBlock(excerpt.text.trimEnd(), { first: excerpt.first, from: line, to: end ?? line }),
    quoteAdds && [excerpt && h("p.caption", "As quoted"), codeBlock(evidence)],
  );
}

function reports(finding) {
  function entry(report) {
    const about = [
      reviewerName(report.source),
      placeOf(report) !== placeOf(finding) && placeOf(report),
      report.earlier && "in an earlier round",
      report.proof_status === "proven" && "proven",
    ];
    return h(
      "li",
      h(
        "p",
        severityMark(report),
        h("span", withCode(report.title)),
        h("small", about.filter(Boolean).join(" · ")),
      ),
      facts("reasons", { ...advice(report), Withdrawn: report.withdrawn }),
    );
  }
  // Runs of earlier versions kept no report's fix, only the finding's.
  const lost = (name) => !finding.reports.some((report) => report[name]) && finding[name];
  return [
    h(
      "ul.reports",
      { "aria-label": count(finding.reports.length, "report") },
      finding.reports.map(entry),
    ),
    facts("reasons", advice({ risk: lost("risk"), fix: lost("fix") })),
  ];
}

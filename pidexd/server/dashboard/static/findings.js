// A run's findings, with the code that each one quotes.

import { codeBlock, withCode } from "./code.js";
import { h } from "./dom.js";
import { count, modelName, splitLaneId, words } from "./format.js";
import { icon } from "./icons.js";
import { SEVERITIES, stands } from "./outcomes.js";
import { empty, facts, pill } from "./parts.js";

const EVIDENCE = {
  verified: { tone: "good", icon: "check", label: "Quote verified" },
  moved: { tone: "good", icon: "check", label: "Quote found at other lines" },
  "not-found": { tone: "warn", icon: "alert", label: "Quote is not in the file" },
  "no-such-file": { tone: "warn", icon: "alert", label: "No such file" },
  unquoted: { tone: "quiet", icon: "dash", label: "No quote" },
};

// A run is replaced whole when it changes, so its findings are described only once.
const described = new WeakMap();

export function findingsPanel(run) {
  if (!described.has(run)) described.set(run, describe(run));
  return described.get(run);
}

function describe(run) {
  const rank = (finding) => SEVERITIES.indexOf(finding.severity);
  const sorted = run.findings.toSorted((a, b) => rank(a) - rank(b));
  const setAside = sorted.filter((finding) => !stands(finding));
  return [
    sorted.filter(stands).map((finding) => findingCard(finding, run)),
    !sorted.length && noFindings(run),
    folded(`${count(setAside.length, "finding")} set aside`, setAside, run),
    folded(
      `${count(run.gone_findings.length, "finding")} gone since the last round`,
      run.gone_findings,
      run,
    ),
  ];
}

function noFindings(run) {
  if (run.state !== "finished")
    return empty("clock", "No findings yet", h("p", "They appear once the lanes have finished."));
  if (run.kind === "review" && !run.merge_artifact) {
    return empty(
      "dash",
      "Nothing was merged",
      h("p", "That is no approval: the run ended before its review was complete."),
    );
  }
  return empty("check", "No findings", h("p", "No lane reported one."));
}

function folded(title, findings, run) {
  return (
    findings.length > 0 &&
    h(
      "details.folded",
      { key: title },
      h("summary", icon("down"), title),
      findings.map((finding) => findingCard(finding, run)),
    )
  );
}

function sourceName(source, run) {
  if (source === "primary") return "primary review";
  return run.kind === "batch" ? source : modelName(splitLaneId(source));
}

function findingCard(finding, run) {
  const { file, line, end_line: end, evidence, evidence_status: status } = finding;
  const place =
    file && [file, line && `:${line}`, line && end > line && `–${end}`].filter(Boolean).join("");
  const tags = [
    finding.classification === "confirmed-by-multiple-lanes" && "Confirmed by several",
    finding.classification === "contradicted" && "Contradicted",
    finding.disposition !== "accepted" && words(finding.disposition),
    finding.in_change === false && "Outside the change",
    finding.round === "open" && "Still open",
  ];
  return h(
    "article.card.finding",
    h(
      "header",
      h("span.severity", { class: finding.severity }, finding.severity),
      h("h2", withCode(finding.title)),
      tags.filter(Boolean).map((label) => pill({ tone: "quiet", label })),
    ),
    (place || evidence) &&
      h(
        "figure",
        h(
          "figcaption",
          h("span.path", place ?? "No file named"),
          h(
            "span.evidence",
            { class: EVIDENCE[status].tone },
            icon(EVIDENCE[status].icon),
            EVIDENCE[status].label,
          ),
        ),
        evidence && codeBlock(evidence, ["verified", "moved"].includes(status) && line),
      ),
    facts("reasons", {
      Risk: finding.risk && withCode(finding.risk),
      Fix: finding.fix && withCode(finding.fix),
      Dismissed: finding.dismissed,
    }),
    h(
      "footer",
      h("span", `Found by ${finding.sources.map((source) => sourceName(source, run)).join(", ")}`),
      h("span.mono", { title: "Its fingerprint, for `pidexd dismiss`" }, finding.fingerprint),
    ),
  );
}

// One finding: its code, what each reviewer said, its proof, and the button that dismisses it.

import { call } from "./api.js";
import { codeBlock, diffBlock, withCode } from "./code.js";
import { h } from "./dom.js";
import { count, modelName, splitLaneId, words } from "./format.js";
import { icon } from "./icons.js";
import { button, facts, pill } from "./parts.js";
import { ask } from "./question.js";
import { notify } from "./screen.js";
import { store } from "./store.js";

const EVIDENCE = {
  verified: { tone: "good", icon: "check", label: "Quote verified" },
  moved: { tone: "good", icon: "check", label: "Quote found at other lines" },
  "not-found": { tone: "warn", icon: "alert", label: "Quote is not in the file" },
  "no-such-file": { tone: "warn", icon: "alert", label: "No such file" },
  unquoted: { tone: "quiet", icon: "dash", label: "No quote was checked" },
};
const PROOFS = {
  proven: { tone: "bad", icon: "shield", label: "Proven" },
  "not-reproduced": { tone: "good", icon: "check", label: "Not reproduced" },
  inconclusive: { tone: "quiet", icon: "dash", label: "Proof inconclusive" },
};
const ROUNDS = { open: "Still open", unconfirmed: "Unconfirmed: not repeated, code unchanged" };

/**
 * `excerpt` holds the file's own lines, if the subject is still kept. `dismissed` is the reason
 * that holds now, which the finished run may not know of.
 */
export function findingCard(finding, run, { excerpt, dismissed, dismissible } = {}) {
  const tags = [
    finding.blocking && "Stops the run",
    finding.classification === "confirmed-by-multiple-lanes" && "Confirmed by several",
    finding.classification === "contradicted" && "Contradicted",
    finding.disposition !== "accepted" && words(finding.disposition),
    finding.in_change === false && "Outside the change",
    ROUNDS[finding.round],
    run.previous_run_id && finding.round === "new" && "New",
  ];
  const finders = finding.sources.map((source) => sourceName(source, run));
  return h(
    "article.card.finding",
    { key: finding.fingerprint || null },
    h(
      "header",
      h("span.severity", { class: finding.severity }, finding.severity),
      h("h2", withCode(finding.title)),
      PROOFS[finding.proof_status] && pill(PROOFS[finding.proof_status]),
      tags.filter(Boolean).map((label) => pill({ tone: "quiet", label })),
    ),
    code(finding, excerpt),
    facts("reasons", {
      Risk: finding.risk && withCode(finding.risk),
      Fix: finding.fix && withCode(finding.fix),
      Quote: finding.evidence_note,
      Dismissed: dismissed ?? finding.dismissed,
    }),
    finding.reports?.length > 1 && reports(finding, run),
    finding.proof && proof(finding.proof),
    h(
      "footer",
      h("span", `Found by ${finders.join(", ")}`),
      h("span.mono", { title: "Its fingerprint, for `pidexd dismiss`" }, finding.fingerprint),
      dismissible && dismissButton(finding, run, Boolean(dismissed)),
    ),
  );
}

function sourceName(source, run) {
  if (source === "primary") return "primary review";
  return run.kind === "batch" ? source : modelName(splitLaneId(source));
}

function placeOf({ file, line, end_line: end }) {
  if (!file || !line) return file;
  return end > line ? `${file}:${line}–${end}` : `${file}:${line}`;
}

function code(finding, excerpt) {
  const { evidence, line, end_line: end } = finding;
  if (!finding.file && !evidence) return null;
  const status = EVIDENCE[finding.evidence_status];
  const squeezed = (text) => text.replace(/\s+/g, "");
  // A quote may skip lines or come from the old file, so only the file's lines get numbers.
  const quoteAdds = evidence && !(excerpt && squeezed(excerpt.text).includes(squeezed(evidence)));
  return h(
    "figure",
    h(
      "figcaption",
      h("span.path", placeOf(finding) ?? "No file named"),
      h("span.evidence", { class: status.tone }, icon(status.icon), status.label),
    ),
    excerpt && codeBlock(excerpt.text, { first: excerpt.first, from: line, to: end ?? line }),
    quoteAdds && [excerpt && h("p.caption", "As quoted"), codeBlock(evidence)],
  );
}

function reports(finding, run) {
  return h(
    "ul.reports",
    { "aria-label": count(finding.reports.length, "report") },
    finding.reports.map((report) =>
      h(
        "li",
        h("span.severity", { class: report.severity }, report.severity),
        h("span", withCode(report.title)),
        h("small", [sourceName(report.source, run), placeOf(report)].filter(Boolean).join(" · ")),
      ),
    ),
  );
}

function proof({ script, patch, before, after, note }) {
  const part = (title, block) => h("figure", h("figcaption", title), block);
  const output = (title, text) =>
    typeof text === "string" && part(title, codeBlock(text.trimEnd() || "It printed nothing."));
  return h(
    "details.folded.proof",
    h("summary", icon("down"), "Proof"),
    note && h("p", note),
    script && part("Script", codeBlock(script.trimEnd())),
    output("Output on the subject", before),
    patch && part("Patch", diffBlock(patch)),
    output("Output with the patch", after),
  );
}

function dismissButton({ fingerprint, title }, run, isDismissed) {
  const project = run.project_mode === "project-pipeline" ? run.project_id : run.project;
  async function dismiss() {
    const reason = await ask({
      title: "Dismiss this finding?",
      text: `“${title}” will not stop later runs in this project. This run’s gate stays as it is.`,
      field: "Reason",
      agree: "Dismiss",
      refuse: "Keep it",
    });
    if (!reason) return;
    await call("POST", "/v1/dismissals", { fingerprint, reason, project });
    store.epoch++;
    notify("Dismissed.");
  }
  async function restore() {
    await call("DELETE", `/v1/dismissals/${fingerprint}?${new URLSearchParams({ project })}`);
    store.epoch++;
    notify("It counts again from the next run.");
  }
  if (isDismissed) return button("Restore", restore, { key: "dismiss" });
  return button("Dismiss…", dismiss, { key: "dismiss" });
}

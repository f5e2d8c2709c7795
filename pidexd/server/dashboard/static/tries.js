// A fix: the findings that it is to mend, and what pidexd made of each try.

import { codeBlock, diffBlock, withCode } from "./code.js";
import { h } from "./dom.js";
import { placeOf, severityMark } from "./finding.js";
import { words } from "./format.js";
import { icon } from "./icons.js";
import { callout, command, folded, pill } from "./parts.js";
import { link } from "./screen.js";
import { knownRun } from "./store.js";

const STAGES = {
  editing: { tone: "busy", icon: "spinner", label: "The lane is editing" },
  checking: { tone: "busy", icon: "spinner", label: "Running proofs and tests" },
  reviewing: { tone: "busy", icon: "spinner", label: "Being reviewed" },
  passed: { tone: "good", icon: "check", label: "Passed" },
  failed: { tone: "bad", icon: "cross", label: "Failed" },
};
const CUT_SHORT = { tone: "quiet", icon: "dash", label: "Cut short" };
const FIXED = { tone: "good", icon: "check", label: "Fixed by the patch" };
const OPEN = { tone: "quiet", label: "Open" };
const MARKS = { good: "check", bad: "cross", warn: "alert", quiet: "dash" };

let described = {};

export function triesPanel(run) {
  const review = knownRun(run.fixing.run_id);
  const lastReview = knownRun(run.fixing.last_review_id);
  if (described.run !== run || described.review !== review || described.lastReview !== lastReview) {
    const tries = run.fixing.tries.map((attempt) => tryCard(run, attempt));
    described = {
      run,
      review,
      lastReview,
      nodes: [result(run), targets(run, review), tries.toReversed()],
    };
  }
  return described.nodes;
}

function result(run) {
  if (run.gate !== "continue" || !run.fix) return null;
  return callout(
    "busy",
    "The page changes none of your files. Read the patch, and apply it with this command:",
    command(`pidexd fix ${run.run_id} --apply`),
  );
}

function targets(run, review) {
  const { fixed, open } = run.fixing;
  const known = [...(review?.findings ?? []), ...run.findings, ...run.gone_findings];
  function row(fingerprint) {
    const finding = known.find((candidate) => candidate.fingerprint === fingerprint);
    return h(
      "li",
      finding && severityMark(finding),
      h("span.title", finding ? withCode(finding.title) : fingerprint),
      finding && h("span.path", placeOf(finding)),
      pill(fixed.includes(fingerprint) ? FIXED : OPEN),
    );
  }
  const all = [...open, ...fixed];
  return all.length > 0 && h("ul.card.targets", { "aria-label": "To mend" }, all.map(row));
}

function tryCard(run, attempt) {
  const isCutShort = run.state === "finished" && STAGES[attempt.stage].tone === "busy";
  const title = `Try ${attempt.number} of ${run.fixing.rounds}`;
  const patch = h("figure", diffBlock(attempt.patch));
  const to = (label, ...parts) => h("a", { href: link("runs", ...parts) }, label);
  return h(
    "article.card.finding.try",
    { key: attempt.number, "aria-label": title },
    h("header", h("h2", title), pill(isCutShort ? CUT_SHORT : STAGES[attempt.stage])),
    h("ul.checks", checks(attempt)),
    attempt.patch && (attempt.stage === "passed" ? patch : folded("patch", "Its patch", patch)),
    attempt.report && folded("report", "What the lane says of it", h("p.report", attempt.report)),
    h(
      "footer.links",
      attempt.review_run_id && to("Its review", attempt.review_run_id),
      to("Log", run.run_id, "logs", run.lanes[attempt.number - 1].key),
    ),
  );
}

function checks(attempt) {
  const proofs = Object.values(attempt.proofs);
  const passing = proofs.filter((outcome) => outcome === "passes").length;
  const allPass = passing === proofs.length;
  // A fix that takes the whole change back passes with no review.
  const isReviewed = attempt.stage === "passed" && knownRun(attempt.review_run_id)?.reviewed;
  return [
    attempt.faults.map(({ reason, output }) => check("bad", `It failed: ${reason}.`, output)),
    proofs.length > 0 &&
      check(allPass ? "good" : "bad", `Proofs that pass: ${passing} of ${proofs.length}.`),
    attempt.tests === "passes" && check("good", "`test_command` passes."),
    attempt.new_tests.filter((test) => test.with_fix === "passes").map(newTest),
    attempt.weakened_tests.map(({ change, path, detail }) =>
      check("warn", `${words(change)} a test in \`${path}\`: ${detail}.`),
    ),
    attempt.left_out.map((path) => check("warn", `Its edits to \`${path}\` were left out.`)),
    isReviewed && check("good", "The lanes have reviewed the mended code, and nothing stops it."),
  ];
}

function newTest({ command: test, without_fix: without }) {
  if (without === "fails") return check("good", `\`${test}\` passes, and fails without the fix.`);
  if (without === "passes") return check("warn", `\`${test}\` passes without the fix too.`);
  return check("quiet", `\`${test}\` passes. It could not be run without the fix.`);
}

function check(tone, text, output) {
  const printed = output?.trim() && h("figure", codeBlock(output.trimEnd()));
  return h("li", { class: tone }, icon(MARKS[tone]), h("div", h("p", withCode(text)), printed));
}
